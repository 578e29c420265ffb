"""python -m benchmarks.functions [NAME...], with any names of `BENCHMARKS`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.functions import driver, kills, scale, utilization

BENCHMARKS = {
    "busy": utilization.measure_utilization,
    "simulated": utilization.measure_simulated_utilization,
    "wall": utilization.compare_wall_time,
    "overhead": driver.measure_overhead,
    "memory": driver.measure_memory,
    "files": driver.measure_memory_with_files,
    "kills": kills.kill_and_resume,
    "scale": scale.measure_scale,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            BENCHMARKS[name](Path(directory))
