"""`python -m sweep key=value ...`"""

import argparse
import gc
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from sweep.backends.pack.prestart import prestart_worker
from sweep.errors import InputError
from sweep.process.exit_codes import ignore_signals, install_interrupt_handlers, run_with_exit_code

if TYPE_CHECKING:
    from sweep.config.run_config import RunConfig

_START_TIME = time.monotonic()
_EXAMPLES = """\
examples:
  python -m sweep dataset=file dataset.path=my.csv dataset.target=y
  python -m sweep dataset=cleveland space.units.high=64 time_limit=10m
  python -m sweep --multirun dataset=cleveland,combined seed=0,1 search=zoom
  python -m sweep dataset=file --help      # the defaults for a table of your own

other commands:
  python -m sweep.report RUN, python -m sweep.dashboard RUN, python -m sweep.predict RUN TABLE"""


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see --help")


def _build_parser() -> _ArgumentParser:
    parser = _ArgumentParser(
        prog="python -m sweep",
        description="Tune the built-in network on a table, or a function of your own.",
        add_help=False,
    )
    add = parser.add_argument
    add("overrides", nargs="*", metavar="key=value", help="a group or a key, as below")
    add("--help", "-h", action="store_true", help="show this")
    add("--config-dir", "-cd", "--config-path", "-cp", type=Path, metavar="DIR", help="your files")
    add("--config-name", "-cn", metavar="NAME", help="the main file there, if not config.yaml")
    add("--multirun", "-m", action="store_true", help="a run for each a,b,... given")
    add("--cfg", "-c", choices=["job"], help="print the settings, and do not run")
    add("--resolve", action="store_true", help="with --cfg, show what each ${...} comes to")
    add("--package", "-p", metavar="KEY", help="with --cfg, print only this section")
    return parser


def main(arguments: Sequence[str] | None = None, default_function_out: str | None = None) -> int:
    """Run the command line. A function's run without `out` gets `default_function_out`."""
    parser = _build_parser()
    args = parser.parse_intermixed_args(arguments)

    from sweep.config.compose import compose_config
    from sweep.config.help_text import format_settings_help, format_settings_yaml
    from sweep.config.multirun import expand_jobs
    from sweep.config.run_config import build_run_config, parse_overrides
    from sweep.config.sources import ConfigSources

    sources, _ = ConfigSources(args.config_dir, args.config_name).extract_flags([])
    if args.help or args.cfg:
        overrides, sources = parse_overrides(args.overrides, sources)
        composed = compose_config(overrides, sources)
        if args.help:
            print(
                parser.format_help(),
                format_settings_help(composed, sources),
                "",
                _EXAMPLES,
                sep="\n",
            )
        else:
            print(format_settings_yaml(composed, args.resolve, args.package), end="")
        return 0
    if args.resolve or args.package:
        parser.error("--resolve and --package need --cfg job")

    def build_config(overrides: Sequence[str]) -> "RunConfig":
        run_config = build_run_config(overrides, sources)
        if run_config.settings.out or not run_config.settings.is_custom:
            return run_config
        return replace(run_config, settings=replace(run_config.settings, out=default_function_out))

    if not args.multirun:
        return _execute_run(build_config(args.overrides), None, _START_TIME)
    jobs = expand_jobs(args.overrides, sources)
    run_configs = [build_config(job.overrides) for job in jobs]
    exit_code = 0
    for index, (job, run_config) in enumerate(zip(jobs, run_configs, strict=True)):
        print(f"\nRun {index + 1} of {len(jobs)}: {' '.join(job.overrides)}")
        parent = Path(run_config.settings.out) if run_config.settings.out else None
        run_config = replace(
            run_config, settings=replace(run_config.settings, out=None), label=job.label
        )
        exit_code |= _execute_run(run_config, parent, None if index else _START_TIME)
    return exit_code


def _execute_run(run_config: "RunConfig", parent: Path | None, start_time: float | None) -> int:
    with prestart_worker(run_config.settings):
        from sweep.api import open_run
        from sweep.pipeline import execute_run

        result = open_run(execute_run(run_config, start_time=start_time, parent=parent))
    report = [f"Report: {result.report}"] * result.report.exists()
    print("", *result.answer, *report, sep="\n", flush=True)
    # A user's function may fail in parts of its space, but the built-in network should not.
    has_failures = bool(result.summary["trials"]["failed"]) and run_config.metric.is_built_in
    return int(has_failures or result.winner is None)


if __name__ == "__main__":
    install_interrupt_handlers()
    # Most objects belong to modules, and each garbage collection would traverse them all.
    gc.set_threshold(100_000)
    exit_code = run_with_exit_code(main)
    ignore_signals()
    gc.freeze()
    sys.exit(exit_code)
