"""Process-wide settings of installed libraries that change which model a function trains."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class _Setting:
    """`read` and `write` take the imported `package`."""

    package: str
    default: Any
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]


def _describe_sklearn_setting(key: str, default: Any) -> _Setting:
    return _Setting(
        "sklearn",
        default,
        lambda sklearn: sklearn.get_config()[key],
        lambda sklearn, value: sklearn.set_config(**{key: value}),
    )


_SETTINGS = {
    "keras.floatx": _Setting(
        "keras",
        "float32",
        lambda keras: keras.config.floatx(),
        lambda keras, value: keras.config.set_floatx(value),
    ),
    "keras.dtype_policy": _Setting(
        "keras",
        "float32",
        lambda keras: keras.mixed_precision.global_policy().name,
        lambda keras, value: keras.mixed_precision.set_global_policy(value),
    ),
    "torch.default_dtype": _Setting(
        "torch",
        "float32",
        lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        lambda torch, value: torch.set_default_dtype(getattr(torch, value)),
    ),
    "jax.enable_x64": _Setting(
        "jax",
        False,
        lambda jax: jax.config.jax_enable_x64,
        lambda jax, value: jax.config.update("jax_enable_x64", value),
    ),
    "sklearn.transform_output": _describe_sklearn_setting("transform_output", "default"),
    "sklearn.enable_metadata_routing": _describe_sklearn_setting("enable_metadata_routing", False),
}


def read_library_settings(packages: Collection[str]) -> dict[str, Any]:
    """Return the settings of `packages` that differ from their defaults in this process."""
    packages = {*packages, "keras"} if "tensorflow" in packages else packages
    values = {
        name: setting.read(sys.modules[setting.package])
        for name, setting in _SETTINGS.items()
        if setting.package in packages and setting.package in sys.modules
    }
    return {name: value for name, value in values.items() if value != _SETTINGS[name].default}


def apply_library_settings(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        _SETTINGS[name].write(import_module(_SETTINGS[name].package), value)
