"""Every private name of Ray's that a run relies on, except Tune's, which are in controller.py.

They are why Ray's version is bounded. tests/backends/test_start.py checks the effect of each.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray._private import parameter, ray_constants, services, utils
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader, GcsClient  # type: ignore[attr-defined]

DEFAULT_WORKER_SCRIPT = str(Path(services.RAY_PATH, "_private", "workers", "default_worker.py"))

HEAD_NODE_RESOURCE = "node:__internal_head__"


def _do_nothing(*_: object, **__: object) -> None:
    pass


def bind_to_loopback() -> AbstractContextManager[object]:
    """Ray would listen on the LAN. It reads the setting on import, which may be long past."""
    return patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def disable_uv_hook() -> AbstractContextManager[object]:
    """Under `uv run`, Ray would upload the working directory and build an environment from it."""
    return patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def disable_sigterm_handler() -> AbstractContextManager[object]:
    """Ray's handler would exit without saving the run."""
    return patch.object(utils, "set_sigterm_handler", _do_nothing)


def disable_api_server() -> AbstractContextManager[object]:
    """The API server queries cloud metadata addresses, even with the dashboard off."""
    return patch.object(Node, "start_api_server", _do_nothing)


def disable_monitors() -> AbstractContextManager[object]:
    """There is nothing to scale and no log to forward, and each is a Python process to start."""
    return patch.multiple(Node, start_monitor=_do_nothing, start_log_monitor=_do_nothing)


@contextmanager
def use_separate_process_groups() -> Iterator[None]:
    """`timeout` and a closing terminal signal the driver's whole process group.

    If Ray's processes died of that, the driver would wait a minute for them and then crash.
    """
    options = {"process_group": 0} if os.name == "posix" else {}
    with patch.object(services, "ConsolePopen", partial(services.ConsolePopen, **options)):
        yield


def use_worker_script(path: str) -> AbstractContextManager[object]:
    """The raylet starts each worker with this script, which `ray.init` has no parameter for."""
    return patch.object(parameter, "RayParams", partial(parameter.RayParams, worker_path=path))


def patch_node_polling(on_startup: Callable[[], object]) -> AbstractContextManager[object]:
    """Ray looks for its new node once a second, and the node is up in half of one."""
    get_node = services.get_node

    def wait_for_node(gcs_address: str, node_id: str) -> Any:
        on_startup()
        client, deadline = GcsClient(address=gcs_address), time.monotonic() + 5
        while not client.get_all_node_info(timeout=5) and time.monotonic() < deadline:
            time.sleep(0.02)
        return get_node(gcs_address, node_id)

    return patch.object(services, "get_node", wait_for_node)


def ensure_token() -> None:
    """Lacking a token, Ray would write one to the home directory, which may be read-only.

    The new one lasts as long as this process, since Ray keeps the first token that it reads.
    """
    loader = AuthenticationTokenLoader.instance()
    if not loader.has_token(ignore_auth_mode=True):
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        loader.reset_cache()


def has_nvidia_gpu() -> bool:
    """Ray also counts Apple's, AMD's and Intel's GPUs, which the trainer cannot use."""
    return NvidiaGPUAcceleratorManager.get_current_node_num_accelerators() > 0


def score_utilization(*arguments: Any, **options: Any) -> tuple[float, ...] | None:
    """Return the autoscaler's default score of a node type, which a custom scorer must extend."""
    from ray.autoscaler._private.resource_demand_scheduler import _default_utilization_scorer

    return _default_utilization_scorer(*arguments, **options)
