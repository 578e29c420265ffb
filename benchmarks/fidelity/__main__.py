"""python -m benchmarks.fidelity --curves lcbench.onnx: print the tables of docs/search.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.fidelity.peers import PEERS
from benchmarks.fidelity.runs import TIME_LIMITS, RunCache
from benchmarks.fidelity.tables import format_tables
from benchmarks.fidelity.tasks import HELD_OUT_TASKS, SLOW_STARTER, TUNING_TASKS

TASK_SETS = {"held-out": HELD_OUT_TASKS, "tuning": TUNING_TASKS, SLOW_STARTER: [SLOW_STARTER]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fidelity")
    parser.add_argument("--curves", type=Path, required=True, help="YAHPO Gym's LCBench ONNX file")
    parser.add_argument("--tasks", choices=TASK_SETS, default="held-out")
    parser.add_argument("--task-count", type=int, default=17, help="use only the first tasks")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--workers", type=int, nargs="+", choices=TIME_LIMITS, default=TIME_LIMITS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path(tempfile.gettempdir(), "zoomsweep-fidelity-benchmark"),
        help="stores each simulation; empty it after changing a task, a peer or the simulator",
    )
    args = parser.parse_args()
    if not args.curves.is_file():
        parser.error(f"--curves ({args.curves}) must be a file")
    if min(args.seeds, args.task_count) < 1:
        parser.error("--seeds and --task-count must be at least 1")
    cache, tasks = RunCache(args.curves, args.cache), TASK_SETS[args.tasks][: args.task_count]
    for line in format_tables(cache, [*args.peers, "zoom"], tasks, args.workers, args.seeds):
        print(line, flush=True)


if __name__ == "__main__":
    main()
