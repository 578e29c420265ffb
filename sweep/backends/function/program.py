"""A child process whose output is read while it runs, and copied to this process's."""

import itertools
import math
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_POLL_INTERVAL_SECONDS = 0.1
_TERMINATION_TIMEOUT_SECONDS = 3.0
_MAX_LINE_BYTES = 2**20
_TAIL_BYTES = 2000


class Program:
    """Runs in a process group of its own, so that signals reach its children too."""

    def __init__(
        self, arguments: Sequence[str], directory: Path | None, environment: Mapping[str, str]
    ) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            arguments, stdout=pipe, stderr=pipe, cwd=directory, env=environment, process_group=0
        )
        self._open_pipes: list[Any] = [process.stdout, process.stderr]
        self._tails = dict.fromkeys(self._open_pipes, b"")

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    @property
    def output_tail(self) -> str:
        """The end of standard error or, if that is blank, of standard output."""
        tail = self._tails[self._process.stderr].strip() or self._tails[self._process.stdout]
        return tail.decode(errors="replace").strip()

    def read_lines(self) -> Iterator[str]:
        """Yield the non-blank lines of standard output, until the program has exited."""
        partial_line = b""
        for chunk in itertools.chain(self._read_chunks(math.inf), [b"\n"]):
            *lines, partial_line = (partial_line + chunk).replace(b"\r", b"\n").split(b"\n")
            partial_line = partial_line[:_MAX_LINE_BYTES]
            yield from filter(None, (line.decode(errors="replace").strip() for line in lines))

    @contextmanager
    def suspend_group(self) -> Iterator[None]:
        self._send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._send_signal(signal.SIGCONT)

    def close(self) -> None:
        """Send SIGTERM, and wait a little for the exit. The fork server kills whatever remains."""
        self._send_signal(signal.SIGTERM)
        for _ in self._read_chunks(time.monotonic() + _TERMINATION_TIMEOUT_SECONDS):
            pass

    def _read_chunks(self, deadline: float) -> Iterator[bytes]:
        """The exit ends the output, since a child of the program may hold the pipes open."""
        while time.monotonic() < deadline:
            if not self._open_pipes:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_INTERVAL_SECONDS)
            if has_exited := self._process.poll() is not None:
                self._send_signal(signal.SIGTERM)
            timeout = _POLL_INTERVAL_SECONDS if self._open_pipes and not has_exited else 0
            ready_pipes = select.select(self._open_pipes, [], [], timeout)[0]
            if has_exited and not ready_pipes:
                return
            for pipe in ready_pipes:
                if not (chunk := os.read(pipe.fileno(), _MAX_LINE_BYTES)):
                    self._open_pipes.remove(pipe)
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
                self._tails[pipe] = (self._tails[pipe] + chunk)[-_TAIL_BYTES:]
                if pipe is self._process.stdout:
                    yield chunk

    def _send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)
