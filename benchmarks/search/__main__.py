"""python -m benchmarks.search --surfaces PATH: print the tables of docs/search.md."""

import argparse
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.search import table, tasks
from benchmarks.search.methods import FRONT_METHODS, LONG_METHODS, METHODS, compute_regrets
from benchmarks.search.plot import plot_regrets
from benchmarks.search.speed import measure_proposal_time

_SEEDS = {"seeds": 10, "gp_seeds": 5, "gp_front_seeds": 2, "slow_seeds": 1}
_UNIT_SEEDS = 100  # random search sets each task's scale, and is cheap


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    parser.add_argument("--surfaces", type=Path, required=True, help="a CSV of stored trainings")
    parser.add_argument("--tuning", action="store_true", help="the half to use while developing")
    for name, count in _SEEDS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=count)
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(tempfile.gettempdir(), "zoomsweep-search-benchmark"),
        help="keeps each run; empty it after changing a task or a peer",
    )
    parser.add_argument("--plot", type=Path, help="where to save the picture")
    args = parser.parse_args()
    if not args.surfaces.is_file():
        parser.error(f"--surfaces ({args.surfaces}) must be a file")
    if min(getattr(args, name) for name in _SEEDS) < 1:
        parser.error("each number of seeds must be at least 1")

    def measure_methods(
        names: Sequence[str], methods: Sequence[str], seed_counts: Mapping[str, int]
    ) -> table.Results:
        results: table.Results = {method: {} for method in methods}
        for name in names:
            task = tasks.load_task(name, args.surfaces)
            for method in methods:
                print(name, method, file=sys.stderr)
                seeds = range({"random": _UNIT_SEEDS, **seed_counts}.get(method, args.seeds))
                found = [compute_regrets(method, task, seed, args.cache) for seed in seeds]
                results[method][name] = np.array(found)
        return results

    names = tasks.TUNING if args.tuning else tasks.HELD_OUT
    single = measure_methods(names, METHODS, {"gp": args.gp_seeds, "paper_zoom": args.slow_seeds})
    print(
        table.format_comparisons(single),
        table.format_overview(single),
        table.format_task_table(single),
        sep="\n\n",
        flush=True,
    )
    front_names = tasks.TUNING_FRONTS if args.tuning else tasks.HELD_OUT_FRONTS
    fronts = measure_methods(front_names, FRONT_METHODS, {"gp": args.gp_front_seeds})
    print(
        "",
        table.format_comparisons(fronts, fronts=True),
        table.format_task_table(fronts, fronts=True),
        sep="\n\n",
        flush=True,
    )
    if args.plot:
        plot_regrets(single, fronts, args.plot)
    long = measure_methods(names, ("random", *LONG_METHODS), {"survey": args.slow_seeds})
    print(
        "",
        table.format_survey_comparison(long),
        measure_proposal_time(tasks.load_task(names[0], args.surfaces)),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
