"""The results as Markdown tables."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from benchmarks.accuracy.tables import TUNING_TABLES

REFERENCE = "catboost"


def summarize_results(results: pd.DataFrame, names: Sequence[str]) -> str:
    results = results[results["table"].isin(names)]
    losses = results.pivot(index="table", columns="method", values="loss").reindex(names)
    reference = losses.pop(REFERENCE) if REFERENCE in losses else pd.Series(np.nan, names)
    ratios = losses.div(reference, axis=0)
    by_table = [
        [name + " (tuning)" * (name in TUNING_TABLES), _format_loss(reference[name], np.nan)]
        + [_format_loss(losses.loc[name, method], ratios.loc[name, method]) for method in losses]
        for name in names
    ]
    tuning = ratios.index.isin(TUNING_TABLES)
    parts = {"all": ratios, "untouched": ratios[~tuning], "tuning": ratios[tuning]}
    overview = [
        [part, method, *_format_ratios(known)]
        for part, rows in parts.items()
        for method in rows
        if len(known := rows[method].dropna())
    ]
    costs = [[str(method), *_format_costs(rows)] for method, rows in results.groupby("method")]
    return "\n\n".join(
        [
            "Test loss, and in brackets its ratio to CatBoost's:",
            _format_markdown_table(["Table", REFERENCE, *losses], by_table),
            _format_markdown_table(
                ["Tables", "Method", "Geometric mean", "Wins", "Worst"], overview
            ),
            _format_markdown_table(
                ["Method", "Seconds", "CPU seconds", "Trials", "Members", "Peak GB", "Ran with"],
                costs,
            ),
        ]
    )


def _format_loss(loss: float, ratio: float) -> str:
    if np.isnan(loss):
        return ""
    text = f"{loss:,.0f}" if loss >= 1000 else f"{loss:#.4g}"
    return text if np.isnan(ratio) else f"{text} ({ratio:.3f})"


def _format_ratios(ratios: pd.Series) -> list[str]:
    return [
        f"{np.exp(np.log(ratios).mean()):.3f}",
        f"{(ratios < 1).sum()} of {len(ratios)}",
        f"{ratios.max():.3f} ({ratios.idxmax()})",
    ]


def _format_costs(rows: pd.DataFrame) -> list[str]:
    counts = rows.reindex(columns=["seconds", "cpu_seconds", "trials", "members", "peak_bytes"])
    peak = counts.pop("peak_bytes").max()
    spans = [
        "" if values.isna().all() else f"{values.min():,.0f} to {values.max():,.0f}"
        for _, values in counts.items()
    ]
    setups = sorted(set(rows["backend"] + ", " + rows["hardware"]))
    return [*spans, "" if np.isnan(peak) else f"{peak / 1e9:.1f}", "; ".join(setups)]


def _format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
