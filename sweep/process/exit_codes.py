"""Map exceptions and signals to exit codes, for every command."""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from sweep.errors import InputError, RunError

_STOP_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]


def run_with_exit_code(main: Callable[[], int | None]) -> int:
    """Call `main`. Return 2 for invalid input, 130 if interrupted, and 1 for a run or OS error."""
    try:
        return main() or 0
    except KeyboardInterrupt as interrupt:
        return _print_error(interrupt, "Interrupted.", 130)
    except InputError as error:
        return _print_error(error, f"error: {error}", 2)
    except (RunError, OSError) as error:
        return _print_error(error, f"error: {error}", 1)


def install_interrupt_handlers() -> None:
    """Raise KeyboardInterrupt on SIGINT, SIGTERM and, unless under `nohup`, SIGHUP."""
    handler = partial(
        _raise_interrupt, [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    )
    for number in _STOP_SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def ignore_signals() -> None:
    """Ignore the stop signals, so that none interrupts saving the run or shutting down Ray."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _raise_interrupt(terminal_descriptors: list[int], *_: object) -> NoReturn:
    ignore_signals()
    for descriptor in terminal_descriptors:
        if not os.isatty(descriptor):  # the terminal has closed, and writing to it would fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def _print_error(error: BaseException, message: str, exit_code: int) -> int:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return exit_code
