"""Regrets as Markdown tables. Results are {method: {task: [seed, checkpoint]}}.

Tasks differ in scale, so each one's regret is divided by that of random search at the first
checkpoint. A method's score is the mean of that over the tasks. A task that a method solves
exactly adds 0 to it, and so cannot outweigh the others as it would in a mean of ratios.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.search.methods import CHECKPOINTS, FRONT_CHECKPOINTS

Results = dict[str, dict[str, np.ndarray]]

NAMES = {"tpe": "TPE", "gp": "GPSampler", "nsga": "NSGA-II"}
RESAMPLES = 2000
# The zoom's checkpoint, the peers of which each task takes the best, and their checkpoint.
COMPARISONS = [
    (1, ("tpe",), 2),
    (1, ("gp",), 2),
    (1, ("tpe", "gp"), 2),
    *((k, ("gp",), k) for k in range(3)),
]
FRONT_COMPARISONS = [
    (1, ("nsga",), 2),
    (1, ("tpe",), 2),
    (1, ("gp",), 2),
    (1, ("gp",), 1),
    (2, ("gp",), 2),
]


def scale_regrets(results: Results, method: str) -> np.ndarray:
    """[task, seed, checkpoint]."""
    unit = {task: regrets[:, 0].mean() for task, regrets in results["random"].items()}
    return np.array([regrets / unit[task] for task, regrets in results[method].items()])


def format_overview(results: Results) -> str:
    rows = [
        [
            NAMES.get(method, method),
            *(f"{x:.2f}" for x in scale_regrets(results, method).mean((0, 1))),
        ]
        for method in results
    ]
    return _format_markdown_table(["Method", *(f"{n} trials" for n in CHECKPOINTS)], rows)


def format_comparisons(results: Results, fronts: bool = False) -> str:
    counts, rows = FRONT_CHECKPOINTS if fronts else CHECKPOINTS, []
    for zoom_index, peers, peer_index in FRONT_COMPARISONS if fronts else COMPARISONS:
        zoom, others = (
            scale_regrets(results, "zoom")[..., zoom_index],
            [scale_regrets(results, p)[..., peer_index] for p in peers],
        )
        names = " or ".join(NAMES[peer] for peer in peers)
        rows.append(
            [
                str(counts[zoom_index]),
                f"{names} at {counts[peer_index]}",
                *_compare_regrets(zoom, others),
            ]
        )
    return _format_markdown_table(["Zoom at", "Against", "Ratio", "Tasks no worse"], rows)


def format_task_table(results: Results, fronts: bool = False) -> str:
    counts = FRONT_CHECKPOINTS if fronts else CHECKPOINTS
    columns = [("random", 0), *((method, 2) for method in ("nsga", "tpe") if method in results)]
    columns += [(method, k) for method in ("gp", "zoom") for k in range(3)]
    return _format_markdown_table(
        ["Task", *(f"{NAMES.get(method, method)} {counts[k]}" for method, k in columns)],
        (
            [task, *(f"{1000 * results[m][task][:, k].mean():.3g}" for m, k in columns)]
            for task in results["zoom"]
        ),
    )


def format_survey_comparison(results: Results) -> str:
    survey_regrets, random_regrets = (
        scale_regrets(results, method)[..., 0] for method in ("survey", "long_random")
    )
    return _format_markdown_table(
        ["Survey ÷ random search", "Tasks no worse"],
        [_compare_regrets(survey_regrets, [random_regrets])],
    )


def _compare_regrets(regrets: np.ndarray, peers: Sequence[np.ndarray]) -> list[str]:
    """Of [task, seed] regrets: the ratio of scores with its 90% interval, and the tasks won."""
    rng = np.random.default_rng(0)

    def resample_means(regrets: np.ndarray) -> np.ndarray:
        return np.array([rng.choice(row, (RESAMPLES, len(row))).mean(axis=1) for row in regrets])

    means, best = regrets.mean(axis=1), np.min([peer.mean(axis=1) for peer in peers], axis=0)
    bootstrap_ratios = resample_means(regrets).sum(axis=0) / np.min(
        list(map(resample_means, peers)), axis=0
    ).sum(axis=0)
    low, high = np.quantile(bootstrap_ratios, [0.05, 0.95])
    ratio = f"{means.sum() / best.sum():.2f} ({low:.2f} to {high:.2f})"
    return [ratio, f"{(means <= best + 1e-12).sum()} of {len(means)}"]


def _format_markdown_table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
