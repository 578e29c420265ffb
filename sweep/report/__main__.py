"""python -m sweep.report RUN [--export DIRECTORY [--format html|png|svg|pdf]]"""

import argparse
import sys
from pathlib import Path

from sweep.config.paths import reject_url
from sweep.errors import InputError
from sweep.process.exit_codes import run_with_exit_code


def main() -> None:
    """Parse the command line, and write the report or the export."""
    parser = argparse.ArgumentParser(
        prog="python -m sweep.report", description="Rebuild RUN/report.html from the stored trials."
    )
    parser.add_argument("run", metavar="RUN", help="a run's directory or s3:// URL")
    parser.add_argument(
        "--export",
        metavar="DIRECTORY",
        type=Path,
        help="instead, write each figure as a file and each table as CSV",
    )
    parser.add_argument(
        "--format",
        choices=("html", "png", "svg", "pdf"),
        help="of the exported figures: html by default; the others need the `images` extra",
    )
    arguments = parser.parse_args()
    reject_url("--export", arguments.export)
    if arguments.format and not arguments.export:
        raise InputError("--format needs --export DIRECTORY")
    if arguments.export and arguments.export.exists() and not arguments.export.is_dir():
        raise InputError(f"--export: {arguments.export} is a file, not a directory")

    # Imported late, so that --help and an invalid path return quickly.
    from sweep.storage.location import publish_file
    from sweep.storage.run import read_run

    run = read_run(arguments.run)

    from sweep.report.export import export_panels, find_image_browser
    from sweep.report.page import write_report
    from sweep.reporting.analysis.findings import analyze_run

    if not arguments.export:
        print(publish_file(write_report(run, analyze_run(run))))
        return
    if (figure_format := arguments.format or "html") != "html":
        find_image_browser()  # fails before the slow analyses
    print(*export_panels(run, analyze_run(run), arguments.export, figure_format), sep="\n")


if __name__ == "__main__":
    sys.exit(run_with_exit_code(main))
