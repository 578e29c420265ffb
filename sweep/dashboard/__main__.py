"""python -m sweep.dashboard RUN_OR_DIRECTORY [--port N]"""

import argparse
import sys

from sweep.config.paths import get_local_path, get_url
from sweep.errors import InputError
from sweep.process.exit_codes import run_with_exit_code


def main() -> None:
    """Parse the command line and serve the dashboard until interrupted."""
    parser = argparse.ArgumentParser(
        prog="python -m sweep.dashboard", description="Follow, explore and compare runs."
    )
    parser.add_argument("directory", metavar="RUN_OR_DIRECTORY", help="a path or an s3:// URL")
    parser.add_argument("--port", type=int, default=8050, help="8050; 0 takes any free port")
    parser.add_argument(
        "--host", default="127.0.0.1", help="127.0.0.1; there is no login, so open it with care"
    )
    arguments = parser.parse_args()
    directory = get_local_path("RUN_OR_DIRECTORY", arguments.directory)
    if not (get_url(directory) or directory.is_dir()):
        raise InputError(f"{directory} is not a directory")
    if not 0 <= arguments.port <= 65535:
        raise InputError(f"--port ({arguments.port}) must be from 0 to 65535")

    # Imported late, so that --help and an invalid path return quickly.
    from sweep.dashboard.downloads import follow_stored_runs
    from sweep.dashboard.server import create_server
    from sweep.process.threads import limit_to_one_thread

    with (
        limit_to_one_thread(),
        follow_stored_runs(directory),
        create_server(directory, arguments.host, arguments.port) as server,
    ):
        print(f"Dashboard at http://{arguments.host}:{server.server_port}/ (Ctrl-C ends it)")
        sys.stdout.flush()
        server.serve_forever()


if __name__ == "__main__":
    sys.exit(run_with_exit_code(main))
