"""Assertions, polling and logging for the rehearsal."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Long, because all simulated machines share the host's cores.
TIMEOUT_SECONDS = 1200
_START_TIME = time.monotonic()


class CheckFailedError(Exception):
    pass


def assert_true(description: str, condition: object, details: object = "") -> None:
    if not condition:
        raise CheckFailedError(f"{description}\n{details}")
    minutes, seconds = divmod(int(time.monotonic() - _START_TIME), 60)
    print(f"{minutes:2}:{seconds:02}  ok  {description}", flush=True)


def wait_until(description: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise CheckFailedError(f"waited {TIMEOUT_SECONDS} s for: {description}")
        time.sleep(1)
    return value


def wait_and_assert(description: str, condition: Callable[[], object]) -> None:
    assert_true(description, wait_until(description, condition))
