"""Regret against trials, for one objective and for two."""

from pathlib import Path

from benchmarks.search.methods import CHECKPOINTS, FRONT_CHECKPOINTS
from benchmarks.search.table import NAMES, Results, scale_regrets

COLOURS = {
    "random": "#999999",
    "paper_zoom": "#cc79a7",
    "nsga": "#d55e00",
    "tpe": "#e69f00",
    "gp": "#009e73",
    "zoom": "#0072b2",
}


def plot_regrets(single: Results, fronts: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    kinds = [("One objective", single, CHECKPOINTS), ("Two objectives", fronts, FRONT_CHECKPOINTS)]
    for panel, (title, results, counts) in zip(panels, kinds, strict=True):
        for method in results:
            y, width = scale_regrets(results, method).mean((0, 1)), 3 if method == "zoom" else 1.5
            name = NAMES.get(method, method)
            panel.plot(counts, y, color=COLOURS[method], linewidth=width, marker="o", label=name)
        panel.set(title=f"{title} ({len(results['zoom'])} tasks)", xlabel="Trials", xticks=counts)
        panel.grid(alpha=0.3)
        panel.legend(frameon=False, ncols=2, loc="upper right")
    panels[0].set(ylabel="Regret ÷ random search's at 30", ylim=(0, 1.3))
    figure.savefig(path, dpi=110)
