"""python -m benchmarks.accuracy DIRECTORY: print the tables of docs/accuracy.md."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from joblib import Parallel, cpu_count, delayed

from benchmarks.accuracy import peers
from benchmarks.accuracy.autogluon import fit_autogluon
from benchmarks.accuracy.results import Method, load_cached_results, measure_method
from benchmarks.accuracy.summary import summarize_results
from benchmarks.accuracy.tables import read_tasks
from benchmarks.accuracy.tuned_lightgbm import fit_tuned_lightgbm
from benchmarks.accuracy.zoomsweep import fit_zoomsweep

METHODS = ("catboost", "lightgbm", "realmlp", "autogluon", "ours")


def main() -> int:
    parser = _build_parser()
    args = parser.parse_args()
    if not (args.directory / "index.csv").is_file():
        parser.error(f"{args.directory} has no index.csv")
    if args.jobs < 1:
        parser.error(f"--jobs ({args.jobs}) must be at least 1")
    if "autogluon" in args.methods and not args.autogluon_python.is_file():
        parser.error(f"--autogluon-python ({args.autogluon_python}) does not exist")
    tasks = read_tasks(args.directory)
    names = args.tables or list(tasks)
    if unknown := [name for name in names if name not in tasks]:
        parser.error(f"no table is called {', '.join(unknown)}; there are {', '.join(tasks)}")

    finished = Parallel(args.jobs, batch_size=1)(
        delayed(_try_method)(label, method, args.directory, name, args.cache)
        for label, method in _select_methods(args).items()
        for name in names
    )
    results = load_cached_results(args.cache)
    print(summarize_results(results, names) if len(results) else f"{args.cache} holds no results")
    return 0 if all(finished) else 1


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy")
    add = parser.add_argument
    add("directory", type=Path, help="holds index.csv and a Parquet file for each table")
    add("--methods", nargs="*", choices=METHODS, default=METHODS, help="none prints the cache")
    add("--tables", nargs="+", metavar="NAME", help="by default, all")
    add(
        "--time-limits",
        nargs="+",
        default=["1m", "3m"],
        metavar="SPAN",
        help="for zoomsweep and AutoGluon",
    )
    add("--words", nargs="+", default=[], metavar="KEY=VALUE", help="for zoomsweep's command")
    add("--lightgbm-seconds", type=int, default=360, help="of CPU time, for each table")
    add("--autogluon-python", type=Path, default=Path(".autogluon/bin/python"), metavar="FILE")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="for RealMLP")
    add("--jobs", type=int, default=1, help="tables at once, each in a process of its own")
    add("--threads", type=int, help="for the other libraries; by default, cores / jobs")
    add(
        "--cache",
        type=Path,
        default=Path(tempfile.gettempdir(), "zoomsweep-accuracy-benchmark"),
        help="keeps each result; after changing a method, delete its directory there",
    )
    return parser


def _select_methods(args: argparse.Namespace) -> dict[str, Method]:
    """Return the selected methods, keyed by the label of their results."""
    threads = args.threads or max(cpu_count() // args.jobs, 1)
    seconds = args.lightgbm_seconds
    available: dict[str, dict[str, Method]] = {
        "catboost": {"catboost": partial(peers.fit_catboost, threads=threads)},
        "lightgbm": {f"lightgbm {seconds} CPU-s": partial(fit_tuned_lightgbm, cpu_seconds=seconds)},
        "realmlp": {"realmlp": partial(peers.fit_realmlp, threads=threads, device=args.device)},
        "autogluon": {
            f"autogluon {limit}": partial(
                fit_autogluon, python=args.autogluon_python, time_limit=limit, threads=threads
            )
            for limit in args.time_limits
        },
        "ours": {
            " ".join(["ours", limit, *args.words]): partial(
                fit_zoomsweep, time_limit=limit, overrides=args.words
            )
            for limit in args.time_limits
        },
    }
    return {label: method for name in args.methods for label, method in available[name].items()}


def _try_method(label: str, method: Method, directory: Path, name: str, cache: Path) -> bool:
    """Run one measurement. A failure is logged, so that the other measurements continue."""
    try:
        result = measure_method(label, method, directory, name, cache)
    except (Exception, SystemExit) as error:
        print(f"{label} failed on {name}: {error!r}", file=sys.stderr)
        return False
    print(f"{label} on {name}: {result['loss']:.5g} in {result['seconds']:.0f} s", file=sys.stderr)
    return True


if __name__ == "__main__":
    sys.exit(main())
