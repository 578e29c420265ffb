"""Regrets, their ratios to the best peer's, and Markdown tables of them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from benchmarks.fidelity.runs import TIME_LIMITS, RunCache

TIME_FRACTIONS = np.linspace(0.01, 1, 100)
RESAMPLE_COUNT = 2000

Regrets = Mapping[str, np.ndarray]  # by method: [task, time], averaged over seeds


def compute_regrets(
    cache: RunCache, method: str, task: str, worker_count: int, seed: int, is_final: bool
) -> np.ndarray:
    """Return the regret at each of `TIME_FRACTIONS`: 0 is the best known, and 1 the median.

    With `is_final` only the last epoch of a completed trial counts, and otherwise any report.
    """
    scale, trace = cache.get_scale(task), cache.get_trace(method, task, worker_count, seed)
    best_loss = scale.best_final_loss if is_final else scale.best_reported_loss
    minima = [[0, np.inf], *(trace.final_losses if is_final else trace.reported_losses)]
    times, losses = np.array(minima).T
    ends = TIME_FRACTIONS * TIME_LIMITS[worker_count] * scale.mean_duration
    losses = losses[np.searchsorted(times, ends, side="right") - 1]
    return np.clip((losses - best_loss) / (scale.median_loss - best_loss), 0, 1)


def format_comparison(label: str, regrets: Regrets) -> str:
    """Return a table row: the final regrets, and the zoom's ratios with 90% intervals."""
    task_count = len(regrets["zoom"])
    resamples = np.random.default_rng(0).integers(task_count, size=(RESAMPLE_COUNT, task_count))
    ratios = _compute_ratios(regrets, np.arange(task_count))
    resampled = [_compute_ratios(regrets, tasks) for tasks in resamples]
    lows, highs = np.quantile(resampled, [0.05, 0.95], axis=0, method="nearest")
    cells = [f"{values[:, -1].mean():.3f}" for values in regrets.values()]
    cells += [
        f"{r:.2f} ({lo:.2f} to {hi:.2f})" for r, lo, hi in zip(ratios, lows, highs, strict=True)
    ]
    return _format_row([label, *cells]).replace("inf", "never")


def format_tables(
    cache: RunCache,
    methods: Sequence[str],
    tasks: Sequence[str],
    worker_counts: Sequence[int],
    seed_count: int,
) -> Iterator[str]:
    """Yield the lines of one table for each definition of regret."""
    for is_final in (True, False):
        yield "Best completed trial\n" if is_final else "\nBest report at any epoch\n"
        header = ["Workers", *methods, "Regret ratio", "Time ratio"]
        yield _format_row(header)
        yield _format_row(["---"] * len(header))
        for count in worker_counts:
            regrets = {
                method: np.mean(
                    [
                        [compute_regrets(cache, method, t, count, seed, is_final) for t in tasks]
                        for seed in range(seed_count)
                    ],
                    axis=0,
                )
                for method in methods
            }
            yield format_comparison(str(count), regrets)


def _compute_ratios(regrets: Regrets, tasks: np.ndarray) -> tuple[float, float]:
    """Return the zoom's final regret and its time to the best peer's final regret, as ratios."""
    means = {method: values[tasks].mean(axis=0) for method, values in regrets.items()}
    zoom = means.pop("zoom")
    peer = min(means.values(), key=lambda mean: mean[-1])
    zoom_time, peer_time = (
        TIME_FRACTIONS[mean <= peer[-1]].min(initial=np.inf) for mean in (zoom, peer)
    )
    return zoom[-1] / max(peer[-1], 1e-12), zoom_time / peer_time


def _format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
