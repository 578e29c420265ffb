"""Kill a run's command at seeded moments, and check that its journal loses nothing."""

import random
import subprocess
import time
from pathlib import Path

from sweep.storage.journal import read_history


def kill_repeatedly(
    command: list[str],
    journal: Path,
    kill_count: int,
    *,
    max_results: int,
    max_delay: float,
    max_startup_delay: float,
) -> list[int]:
    """Start and kill `command` repeatedly, and return the result count after each kill.

    A kill comes up to `max_delay` seconds after up to `max_results` new results. Every fourth
    comes within `max_startup_delay` seconds of the start instead.
    """
    rng, kept, result_counts = random.Random(0), b"", []
    for index in range(kill_count):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        target = len(read_history(journal).results) + rng.randint(1, max_results)
        while index % 4 and len(read_history(journal).results) < target and process.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, max_delay if index % 4 else max_startup_delay))
        was_running = process.poll() is None
        process.kill()
        process.wait()
        content = journal.read_bytes() if journal.exists() else b""
        if not (was_running and content.startswith(kept)):
            raise SystemExit(f"kill {index}: the run had ended, or its journal lost a record")
        kept = content[: content.rfind(b"\n") + 1]
        result_counts.append(len(read_history(journal).results))
    return result_counts
