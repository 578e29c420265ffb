"""Keep a private Ray and its loaded worker for a minute, for this process's next run.

Any other use of Ray, a fork or the exit ends it first. A process has only one Ray connection, so
the caller's own `ray.init` would fail unless it were patched to do that.
"""

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import ray

IDLE_SECONDS = 60.0


@dataclass
class _CachedSession:
    key: object
    value: Any
    stack: ExitStack  # closing it ends the workers and Ray
    patches: ExitStack = field(default_factory=ExitStack)


_lock = threading.RLock()
_sessions: list[_CachedSession] = []  # one at most


def store_session(key: object, value: Any, stack: ExitStack) -> None:
    """Store `value` under `key`, and take over what `stack` holds open."""
    # Ray's processes die with the thread that started them.
    if threading.current_thread() is not threading.main_thread():
        return
    with _lock:
        _sessions.append(session := _CachedSession((key, dict(os.environ)), value, stack.pop_all()))
        # Ray's functions start it when they need it, through the first two of these.
        for name in ("is_initialized", "init", "shutdown"):
            session.patches.enter_context(
                mock.patch.object(ray, name, _wrap_with_release(getattr(ray, name)))
            )
        # Registered last, so that it runs before Ray's own.
        atexit.register(release_session)
        session.patches.callback(atexit.unregister, release_session)
        timer = threading.Timer(IDLE_SECONDS, release_session)
        timer.daemon = True
        timer.start()
        session.patches.callback(timer.cancel)


def take_session(key: object, stack: ExitStack) -> Any | None:
    """Return the value stored under `key`, now held open by `stack`. Any other session ends."""
    with _lock:
        # A worker has the environment that Ray was started in.
        is_main = threading.current_thread() is threading.main_thread()
        if not (_sessions and is_main and _sessions[0].key == (key, dict(os.environ))):
            release_session()
            return None
        session = _sessions.pop()
        session.patches.close()
        stack.enter_context(session.stack)
        return session.value


def release_session() -> None:
    with _lock:
        if _sessions:
            session = _sessions.pop()
            # The patches are removed last, so that another thread's use of Ray waits for the end.
            with session.patches:
                session.stack.close()


def _wrap_with_release(function: Callable[..., Any]) -> Callable[..., Any]:
    def release_and_call(*arguments: Any, **keywords: Any) -> Any:
        release_session()
        return function(*arguments, **keywords)

    return release_and_call


if os.name == "posix":
    os.register_at_fork(before=release_session)
