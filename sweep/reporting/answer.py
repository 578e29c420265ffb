"""A finished run's closing lines, for the terminal and the pages.

Keys that the summaries of older formats lack are read with `get`.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from surrogate.space.axis import is_same_value
from sweep.reporting.formatting import (
    capitalize_first,
    format_hyperparameter,
    format_value,
    get_metric_label,
)
from sweep.reporting.phrases import format_count, format_list

if TYPE_CHECKING:
    import pandas as pd

Summary = Mapping[str, Any]

BASELINES = {"constant": "a constant", "linear": "a linear model", "boosting": "gradient boosting"}
COMPARISON_PHRASES = {
    "better": "the winner is better",
    "worse": "the winner is worse",
    "no difference": "no difference shows",
    "too few to tell": "the test rows are too few to tell",
}
_CAVEATS = {
    "few groups": "The test rows hold too few independent rows or groups for an interval",
    "one class": "The test rows are all of one class, so these scores say little",
    "rare class": "Too few test rows lie outside the commonest class for an interval",
}
_MAX_FRONT_LINES = 6
# The first line after a traceback's indented frames. The exception's message may have more.
_EXCEPTION_LINE = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)*(\S.*)", re.M)


def build_closing_lines(summary: Summary, trials: "pd.DataFrame") -> list[str]:
    """Return a finished run's closing lines, with the headline first.

    Args:
        summary: The contents of summary.json.
        trials: The table of the run's trials.
    """
    selection = list(explain_selection(summary, trials))
    if summary["best"] is None:
        lines = list(_describe_missing_winner(summary, trials))
        return [*lines, *_describe_stop_reason(summary), *_describe_trial_counts(summary)]
    if summary.get("ensemble"):
        lines = [
            *_describe_ensemble(summary),
            *_describe_test_scores(summary),
            *_describe_baselines(summary),
        ]
        lines += [*_describe_best_single_network(summary), *selection]
    else:
        lines = [
            *_describe_winner(summary),
            *selection,
            *_describe_test_scores(summary),
            *_describe_baselines(summary),
        ]
    lines += _describe_constraints(summary, trials)
    describers = (
        _describe_refit,
        _describe_smallest_network,
        _describe_pareto_front,
        _describe_saved_files,
        _describe_search_signal,
        _describe_stop_reason,
        _describe_trial_counts,
    )
    return lines + [line for part in describers for line in part(summary)]


def get_test_metric(summary: Summary) -> str:
    """Return the metric by which the winner is compared with the baselines."""
    return summary["test"].get("metric") or "loss"


def _format_number(value: Any) -> str:
    if not isinstance(value, float):
        return str(value) if isinstance(value, int) else format_hyperparameter(value)
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.1 else format_hyperparameter(value)


def _format_interval(bounds: list[float] | None) -> str:
    return (
        f" (95% interval {_format_number(bounds[0])} to {_format_number(bounds[1])})"
        if bounds
        else ""
    )


def _format_varying_values(config: Summary, summary: Summary) -> str:
    names = [name for name in summary["varying"] or config if name in config]
    return ", ".join(f"{name}={_format_number(config[name])}" for name in names)


def _get_label(summary: Summary, metric: str | None = None) -> str:
    return get_metric_label(metric or summary["metric"]["name"], summary["dataset"]["task"])


def _format_model_cost(model: Summary) -> str:
    speed = format_value(1000 * model["seconds_per_1000_rows"], 2)
    return f"{model['parameters']:,.0f} parameters; predicts 1,000 rows in {speed} ms"


def _describe_winner(summary: Summary) -> Iterator[str]:
    best, seeds = summary["best"], len(summary["best"]["trials"])
    size = f" ({best['parameters']:,.0f} parameters)" if best["parameters"] else ""
    role = "Chosen by export" if best.get("chosen") else "Winner"
    yield f"{role}: {_format_varying_values(best['config'], summary)}{size}."
    start = f"Validation {_get_label(summary)} {_format_number(best['score'])}"
    if not summary["varying"]:  # nothing was selected, so the score is unbiased
        yield f"{start}, " + (f"the mean of {seeds} seeds." if seeds > 1 else "on one seed.")
    elif best["score_sd"] is not None:
        yield (
            f"{start}, the mean of {seeds} fresh seeds (s.d. {_format_number(best['score_sd'])}). "
            "It is still optimistic, since it chose the winner."
        )
    else:
        yield f"{start} on one seed. It is optimistic, since it helped to choose the winner."
    exported = summary.get("exported")
    if exported and not math.isclose(exported["score"], exported["trial_score"], rel_tol=1e-3):
        yield (
            f"The exported network was trained again and has validation {_get_label(summary)} "
            f"{_format_number(exported['score'])}, where its trial had "
            f"{_format_number(exported['trial_score'])}."
        )


def _select_feasible_trials(summary: Summary, trials: "pd.DataFrame") -> "pd.DataFrame":
    completed = trials[trials["status"] == "ok"]
    return completed[completed["feasible"].eq(True)] if summary.get("constraints") else completed


def _describe_constraints(summary: Summary, trials: "pd.DataFrame") -> Iterator[str]:
    if constraints := summary.get("constraints"):
        feasible_count = len(_select_feasible_trials(summary, trials))
        completed = format_count((trials["status"] == "ok").sum(), "completed trial")
        verb = "meets" if feasible_count == 1 else "meet"
        bounds = ", ".join(constraints)
        yield f"{feasible_count:,} of {completed} {verb} the constraints ({bounds})."


def _describe_missing_winner(summary: Summary, trials: "pd.DataFrame") -> Iterator[str]:
    constraints, nearest = ", ".join(summary["constraints"]), summary["nearest"]
    if len(_select_feasible_trials(summary, trials)):
        yield (
            f"No configuration meets the constraints ({constraints}) on every seed, so there is no "
            "winner."
        )
    else:
        yield f"No trial meets the constraints ({constraints}), so there is no winner."
    trial = nearest["trials"][0]
    # The nearest may be a warm start's trial, whose number means nothing in this run.
    rows = trials[trials["trial"] == trial].to_dict("records")
    values = _format_varying_values(nearest["config"], summary)
    if rows and _has_config(rows[0], nearest["config"], summary["varying"]):
        yield f"The smallest violation is that of trial {trial}: {values}."
    else:
        yield f"The smallest violation is that of {values}."


def _describe_ensemble(summary: Summary) -> Iterator[str]:
    ensemble = summary["ensemble"]
    configurations = len({member["trial"] for member in ensemble["members"]})
    is_cross_validated = (ensemble["folds"] or 0) > 1
    folds = f", each trained on {ensemble['folds']} folds" * is_cross_validated
    yield (
        f"Winner: an ensemble of {format_count(configurations, 'configuration')}{folds} "
        f"({_format_model_cost(ensemble)})."
    )
    yield (
        f"{'Cross-validated' if is_cross_validated else 'Validation'} {_get_label(summary)} "
        f"{_format_number(ensemble['score'])}. It is optimistic, since it chose the "
        "ensemble's members."
    )


def _describe_best_single_network(summary: Summary) -> Iterator[str]:
    if ensemble := summary.get("ensemble"):
        single = ensemble["single"]
        yield (
            f"Best single network: {_format_varying_values(summary['best']['config'], summary)} "
            f"(validation {_get_label(summary)} {_format_number(single['score'])}; "
            f"{_format_model_cost(single)})."
        )


def explain_selection(summary: Summary, trials: "pd.DataFrame") -> Iterator[str]:
    """Yield why the best-scoring trial was not selected, if it has another configuration."""
    best, metric = summary["best"], summary["metric"]
    sign = 1 if metric["mode"] == "min" else -1
    losses = sign * _select_feasible_trials(summary, trials)[metric["column"]].dropna()
    if not best or best.get("chosen") or losses.empty or losses.min() >= sign * best["score"]:
        return
    rows = trials.loc[losses.index[losses == losses.min()]].to_dict("records")
    if any(_has_config(row, best["config"], summary["varying"]) for row in rows):
        return
    subject = "the best single network" if summary.get("ensemble") else "the winner"
    rule = f"{subject} is chosen by the surrogate's prediction, which averages over similar trials"
    if best.get("retrained", best["score_sd"] is not None):
        rule = (
            "finalists are chosen by the surrogate's prediction, which averages over similar "
            f"trials, and {subject} by its mean over fresh seeds"
        )
    yield (
        f"Trial {rows[0]['trial']} scored better "
        f"({_format_number(rows[0][metric['column']])}), but one "
        f"score is partly luck: {rule}."
    )


def _has_config(row: Summary, config: Summary, names: list[str]) -> bool:
    """Return whether a row of the trials table holds `config`. A column may hold 2 as 2.0."""
    pairs = ((row.get(name), config.get(name)) for name in names)
    return all(is_same_value(cell, value) or cell == value for cell, value in pairs)


def _describe_test_scores(summary: Summary) -> Iterator[str]:
    test = summary["test"]
    if test["loss"] is None:
        if summary["dataset"]["task"] != "custom":
            yield "There are no test rows, so there is no unbiased score."
        return
    intervals = {name: test.get(f"{name}_interval") for name in ("loss", "accuracy")}
    intervals |= {test["metric"]: test["score_interval"]} if test.get("metric") else {}
    scores = [
        f"{_get_label(summary, name)} {_format_number(test[name])}"
        f"{_format_interval(intervals.get(name))}"
        for name in dict.fromkeys((summary["metric"]["name"], "loss", "accuracy"))
        if test.get(name) is not None
    ]
    rows = format_count(
        summary["rows"]["test"], f"{'weighted ' * bool(test.get('weighted'))}test row"
    )
    yield f"On {rows} that nothing was tuned on: {', '.join(scores)}."
    if caveat := test.get("caveat"):
        yield f"{_CAVEATS[caveat]}. Use more rows, or a larger split.test."
    yield from _describe_positive_class(summary)
    for entry in (summary.get("diagnostics") or {}).get("coverage") or ():
        if entry["level"] == 0.9:
            yield f"Its 90% prediction intervals hold {entry['covered']:.1%} of those rows."


def _describe_refit(summary: Summary) -> Iterator[str]:
    if refit := summary.get("refit"):
        is_short = refit["networks"] < refit["scored_networks"]
        yield (
            f"These scores belong to {refit['scored_model']}. model.keras, which predicts, "
            f"was then trained on all {refit['rows']:,} rows, and has no score of its own."
            + f" It has {refit['networks']} of the {refit['scored_networks']} networks."
            * is_short
        )


def _describe_positive_class(summary: Summary) -> Iterator[str]:
    test = summary["test"]
    if test.get("threshold") not in (None, 0.5):
        second = summary["dataset"]["classes"][1]
        yield (
            f"It predicts {second!r} when that class's probability is at least "
            f"{_format_number(test['threshold'])}, a threshold chosen on the validation rows."
        )
    if test.get("rare_positives") and test["recall"] is not None:
        precision_text = (
            f"precision {_format_number(test['precision'])} and " if test["precision"] else ""
        )
        yield (
            f"The class {test['positive']!r} is rare ({test['positive_share']:.1%} of the test "
            f"rows), so always predicting the commonest class has accuracy "
            f"{_format_number(test['majority_accuracy'])}. The winner finds it with "
            f"{precision_text}recall "
            f"{_format_number(test['recall'])}."
        )


def _describe_baselines(summary: Summary) -> Iterator[str]:
    if summary["test"]["loss"] is None:
        return
    metric = get_test_metric(summary)
    baselines = {
        name: baseline
        for name, baseline in summary["baselines"].items()
        if baseline and baseline["verdict"]
    }
    for name, baseline in baselines.items():
        facts = []
        if baseline[metric] is not None:
            facts.append(f"{_get_label(summary, metric)} {_format_number(baseline[metric])}")
        if baseline.get("rows") and baseline["rows"] < baseline["rows_offered"]:
            facts.append(
                f"trained on {baseline['rows']:,} of the {baseline['rows_offered']:,} rows"
            )
        if baseline.get("cut_short"):
            facts.append("stopped by the time limit while still improving")
        line = f"Against {BASELINES[name]}" + f" ({'; '.join(facts)})" * bool(facts)
        line += f", {COMPARISON_PHRASES[baseline['verdict']]}"
        if bounds := baseline["difference_interval"]:
            line += (
                f": the difference is {_format_number(baseline['difference'])}"
                f"{_format_interval(bounds)}"
            )
        yield f"{line}."
    if better_baselines := [
        BASELINES[name] for name, baseline in baselines.items() if baseline["verdict"] == "worse"
    ]:
        verb = "wins" if len(better_baselines) == 1 else "win"
        names = " and ".join(filter(None, (", ".join(better_baselines[:-1]), better_baselines[-1])))
        yield capitalize_first(f"{names} {verb} on this table.")


def _describe_smallest_network(summary: Summary) -> Iterator[str]:
    if not (smallest := summary["smallest"]):
        return
    if is_same_value(smallest["config"], summary["best"]["config"]):
        yield "The winner is also the smallest network that is as good within noise."
        return
    seeds = len(smallest["trials"])
    yield (
        "Smallest network as good within noise: "
        f"{_format_varying_values(smallest['config'], summary)} "
        f"({smallest['parameters']:,.0f} parameters; validation {_get_label(summary)} "
        f"{_format_number(smallest['score'])} on {'one seed' if seeds == 1 else f'{seeds} seeds'})."
    )


def _describe_pareto_front(summary: Summary) -> Iterator[str]:
    if not (front := summary.get("front")):
        return
    count = len(front)
    indices = sorted({k * (count - 1) // (_MAX_FRONT_LINES - 1) for k in range(_MAX_FRONT_LINES)})
    yield (
        f"The Pareto front, where no other trial is better in every objective, has "
        f"{format_count(count, 'configuration')}"
        + f"; here are {len(indices)} from end to end" * (len(indices) < count)
        + ":"
    )
    for point in (front[k] for k in indices):
        scores = ", ".join(
            f"{_get_label(summary, k)} {_format_objective_value(k, v)}"
            for k, v in point["scores"].items()
        )
        yield (
            f"  Trial {point['trials'][0]}: {scores}, with "
            f"{_format_varying_values(point['config'], summary)}."
        )
    if summary["dataset"]["task"] != "custom":
        yield "To export one of them as the model, run the same command with export=TRIAL."


def _format_objective_value(objective: str, value: float) -> str:
    return f"{value:,.0f}" if objective == "parameters" else _format_number(value)


def _describe_saved_files(summary: Summary) -> Iterator[str]:
    if saved := summary.get("files"):
        yield f"The winner's saved files, in the run directory: {format_list(saved, 5)}."


def _describe_search_signal(summary: Summary) -> Iterator[str]:
    best = "best single network" if summary.get("ensemble") else "winner"
    if not summary["varying"]:
        yield "No hyperparameter varies, so nothing was searched."
    elif summary["signal"] is None:
        yield "There are too few trials to tell whether the hyperparameters matter beyond noise."
    elif not summary["signal"]:
        yield (
            "These trials do not show the hyperparameters to matter beyond noise, so no gain is "
            f"claimed: the {best} may be no better than any other."
        )
    else:
        for widen in summary["widen"]:
            yield f"The {best} lies on a bound: widen {widen['key']} (now {widen['bound']:g})."


def _count_finished_trials(summary: Summary) -> int:
    return sum(summary["trials"][stage] for stage in ("survey", "zoom", "final"))


def _describe_stop_reason(summary: Summary) -> Iterator[str]:
    finished_count, planned_count = (
        _count_finished_trials(summary),
        summary["trials"].get("planned"),
    )
    is_short = finished_count < (planned_count or 0)
    # Formats 1 and 2 store no reason.
    reason = summary.get(
        "stop_reason", "time_limit" if summary["time_limit"] and is_short else None
    )
    if reason == "time_limit":
        out_of = f" of {planned_count:,}" if is_short else ""
        yield (
            f"The run reached time_limit={summary['time_limit']}: {finished_count:,}{out_of} "
            "trials fitted in the time limit."
        )
    elif reason == "exhausted":
        yield "The search ended early, because it had no more configurations to try."
    elif reason == "target":
        yield f"The search ended early: a trial reached stop.target={summary['stop'][reason]}."
    elif reason == "no_improvement":
        trial_count = format_count(summary["stop"][reason], "trial")
        yield f"The search ended early: {trial_count} without a better score (stop.no_improvement)."


def _describe_trial_counts(summary: Summary) -> Iterator[str]:
    counts, finished_count = summary["trials"], _count_finished_trials(summary)
    if counts.get("pruned"):
        yield (
            f"{counts['pruned']:,} of {finished_count:,} trials were pruned: stopped early, and "
            "never the winner."
        )
    if counts["diverged"]:
        yield f"{counts['diverged']:,} of {finished_count:,} trials diverged."
    if counts["failed"]:
        reason = get_error_summary(summary["first_error"])
        yield f"{counts['failed']:,} of {finished_count:,} trials failed; the first with: {reason}"


def get_error_summary(error: str | None) -> str:
    """Return the line that names a traceback's last exception, or else the text's last line."""
    if exception_lines := _EXCEPTION_LINE.findall(error or ""):
        return exception_lines[-1]
    return ((error or "").strip().splitlines() or ["no message"])[-1]
