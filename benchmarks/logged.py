"""python -m benchmarks.logged LOG key=value ...: a real run that logs when each pack trains."""

import sys
from pathlib import Path

from benchmarks.simulated import LoggingEngine, use_engine
from sweep.__main__ import main

if __name__ == "__main__":
    with use_engine(LoggingEngine, log=Path(sys.argv[1])):
        sys.exit(main(sys.argv[2:]))
