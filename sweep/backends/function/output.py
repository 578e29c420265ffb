"""Redirect and flush the output of a process that ends without an interpreter shutdown."""

import ctypes
import gc
import io
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

_flush_c_streams = ctypes.CDLL(None).fflush


def redirect_output(log_path: Path) -> None:
    """Append standard output and error to `log_path`, native writes included."""
    log_path.parent.mkdir(parents=True, exist_ok=True)
    with log_path.open("ab") as log_file:
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)


def list_open_files() -> list[io.IOBase]:
    """Return the buffered regular files that were opened since the last `gc.freeze`."""
    files = []
    for value in gc.get_objects():
        if type(value) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):  # closed, or without a descriptor
                # Flushing a pipe or a socket could block.
                if stat.S_ISREG(os.fstat(value.fileno()).st_mode):
                    files.append(value)
    return files


def flush_files(files: Iterable[Any]) -> None:
    """Flush `files` and all C streams."""
    for file in files:
        with suppress(Exception):  # the function may have closed or replaced it
            file.flush()
    _flush_c_streams(None)
