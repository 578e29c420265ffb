"""Loaded by every Python on a simulated machine, so that Ray contacts no external address."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def _get_local_address(_: str | None = None) -> str:
    import socket

    return socket.gethostbyname(socket.gethostname())


_REPLACEMENTS: dict[str, dict[str, object]] = {
    # These two ask the clouds' metadata addresses.
    "ray._common.usage.usage_lib": {"get_cloud_from_metadata_requests": lambda: "unknown"},
    "ray._private.accelerators.tpu": {"_get_tpu_metadata": lambda key: None},
    # This asks for the route to a public DNS server.
    "ray._private.services": {"node_ip_address_from_perspective": _get_local_address},
}


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _REPLACEMENTS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_replace(module: ModuleType) -> None:
                execute(module)
                vars(module).update(_REPLACEMENTS[name])

            spec.loader.exec_module = execute_and_replace  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _Finder())
