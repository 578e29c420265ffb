"""Hydra's search path: the user's config directory, and then the package's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sweep.config.schema import Settings
from sweep.errors import InputError, suggest_names

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_DIRECTORY_FLAG, _NAME_FLAG = "--config-dir=", "--config-name="
_DEFAULT_NAME = "config"


@dataclass(frozen=True)
class ConfigSources:
    """The user's config directory and main file, either of which may be absent."""

    directory: Path | None = None
    name: str | None = None  # of the user's main file, if it is not config.yaml

    @property
    def flags(self) -> list[str]:
        """The command-line flags that select these sources."""
        flags = ((_DIRECTORY_FLAG, self.directory), (_NAME_FLAG, self.name))
        return [f"{flag}{value}" for flag, value in flags if value]

    def extract_flags(self, arguments: Sequence[str]) -> tuple["ConfigSources", list[str]]:
        """Return these sources completed from the flags in `arguments`, and the other arguments."""
        flags = dict(
            argument.split("=", 1)
            for argument in arguments
            if argument.startswith((_DIRECTORY_FLAG, _NAME_FLAG))
        )
        name = self.name or flags.get(_NAME_FLAG[:-1])
        directory = (
            self.directory
            or flags.get(_DIRECTORY_FLAG[:-1])
            or (name and name != _DEFAULT_NAME and ".")
        )
        sources = ConfigSources(
            Path(directory).expanduser().absolute() if directory else None, name
        )
        return sources, [
            argument
            for argument in arguments
            if not argument.startswith((_DIRECTORY_FLAG, _NAME_FLAG))
        ]

    def list_options(self, group: str) -> list[str]:
        """Return the names of the options of a config group."""
        directories = [directory / group for directory in (self.directory, CONF) if directory]
        return sorted({path.stem for directory in directories for path in directory.glob("*.yaml")})

    @contextmanager
    def initialize_hydra(self) -> Iterator[ConfigLoader]:
        """Initialize Hydra with these sources, and restore the caller's Hydra state on exit."""
        if self.directory and not self.directory.is_dir():
            raise InputError(f"--config-dir: there is no directory {self.directory}")
        caller_state = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_dir(
                str(self.directory or CONF), "sweep", version_base="1.3"
            ):
                yield GlobalHydra.instance().config_loader()
        except InputError:
            raise
        except (
            HydraException,
            OmegaConfBaseException,
            yaml.YAMLError,
            ValueError,
            OSError,
        ) as error:
            raise InputError(f"cannot compose the settings: {_format_error_line(error)}") from None
        finally:
            GlobalHydra.instance().hydra, HydraConfig.instance().cfg = caller_state

    def compose(self, groups: Mapping[str, str | None], overrides: list[str]) -> DictConfig:
        """Compose the user's main file over the package's defaults, inside `initialize_hydra`.

        Args:
            groups: The default option of each config group, where it differs from the package's.
            overrides: Overrides in Hydra's grammar.
        """
        package_config, main = _read_config_file(CONF / "config.yaml"), self._read_main_file()
        package_groups = {
            group: option
            for item in package_config.pop("defaults")[1:]
            for group, option in item.items()
        }
        user_defaults = [
            item for item in main.get("defaults", []) if not self._is_package_config(item)
        ]
        listed_groups = set(self._iter_groups(user_defaults))
        base_defaults = [
            {g: option}
            for g, option in (package_groups | dict(groups)).items()
            if g not in listed_groups
        ]
        # Hydra requires `override` entries to come last.
        end = next(
            (i for i, item in enumerate(user_defaults) if str(item).startswith("{'override ")),
            len(user_defaults),
        )
        user_defaults[end:end] = [] if "_self_" in user_defaults else ["_self_"]
        main["defaults"] = ["zoomsweep_keys", *base_defaults, *user_defaults]
        search_path = main.setdefault("hydra", {}).get("searchpath", [])
        main["hydra"]["searchpath"] = [*search_path, f"file://{CONF.as_posix()}"]
        ConfigStore.instance().store(
            "zoomsweep_keys", OmegaConf.merge(asdict(Settings()), package_config)
        )
        ConfigStore.instance().store("zoomsweep_main", main)
        config = hydra.compose("zoomsweep_main", overrides, return_hydra_config=True)
        HydraConfig.instance().set_config(config)  # for resolvers such as ${hydra:runtime.cwd}
        return config

    def _find_file(self, name: str) -> Path | None:
        path = self.directory and self.directory / f"{name.removesuffix('.yaml')}.yaml"
        return path if path and path.is_file() and path != CONF / "config.yaml" else None

    def _read_main_file(self) -> dict[str, Any]:
        if path := self._find_file(self.name or _DEFAULT_NAME):
            return _read_config_file(path)
        if self.name and self.name.removesuffix(".yaml") != _DEFAULT_NAME:
            known = [path.stem for path in Path(self.directory or ".").glob("*.yaml")]
            hint = f"; {suggest_names(self.name, known)}" if known else ""
            raise InputError(f"--config-name: {self.directory} has no {self.name}.yaml{hint}")
        return {}

    def _is_package_config(self, entry: Any) -> bool:
        """Return whether a defaults entry names the package's config.yaml, which is implicit."""
        return entry in (_DEFAULT_NAME, f"/{_DEFAULT_NAME}") and not self._find_file(_DEFAULT_NAME)

    def _iter_groups(self, defaults: list[Any], depth: int = 0) -> Iterator[str]:
        for entry in defaults:
            if isinstance(entry, dict):
                yield from (str(key).removeprefix("optional ").lstrip("/") for key in entry)
                continue
            name = str(entry).lstrip("/")
            path = CONF / "config.yaml" if self._is_package_config(name) else self._find_file(name)
            if path and depth < 20:  # a greater depth is a cycle, which Hydra reports
                yield from self._iter_groups(_read_config_file(path).get("defaults", []), depth + 1)


def _read_config_file(path: Path) -> dict[str, Any]:
    content: Any = OmegaConf.to_container(OmegaConf.load(path))
    is_valid = isinstance(content, dict) and isinstance(content.get("defaults", []), list)
    if not (is_valid and isinstance(content.get("hydra", {}), dict)):
        raise InputError(f"{path} must be a mapping of settings, with any `defaults` as a list")
    return content


def _format_error_line(error: BaseException) -> str:
    text = str(error).partition("Config search path")[0]
    if isinstance(cause := error.__cause__, OmegaConfBaseException):
        text += f" {str(cause).splitlines()[0]}"
    return " ".join(text.split())
