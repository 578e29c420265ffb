"""The sweeper as Hydra finds it, and its settings."""

import functools
import signal
import traceback
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class ZoomSweeperConfig:
    """The settings of `hydra/sweeper=zoom`, in any Hydra application.

    Attributes:
        trials: The number of jobs; 115 by default. A larger number extends a stored sweep.
        round_size: The number of jobs proposed from one fit, and launched together. By default
            10, or 1% of `trials` if that is more.
        seed: The search's seed; 0 by default.
        mode: `min` (the default) or `max`. A list such as `[min,max]` if the application returns a
            list; the results then hold the Pareto front.
        params: Overrides to keep in a config file, as for Hydra's basic sweeper.
        when: Conditions, such as `{momentum: {optimizer: [sgd]}}`. An inactive key keeps the value
            from the config files.
    """

    _target_: str = f"{__name__}.ZoomSweeper"
    trials: int = 115
    round_size: int | None = None
    seed: int = 0
    mode: Any = "min"
    params: dict[str, Any] = field(default_factory=dict)
    when: dict[str, Any] = field(default_factory=dict)


ConfigStore.instance().store("zoom", ZoomSweeperConfig, group="hydra/sweeper", provider="zoomsweep")


class ZoomSweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        """The settings are read in `sweep`, from the whole configuration."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from hydra.core.plugins import Plugins

        self.hydra_context, self.config = hydra_context, config
        self._task_function = task_function
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=_catch_exit(task_function), config=config
        )

    def sweep(self, arguments: list[str]) -> dict[str, Any]:
        from hydra_plugins.zoomsweep_sweeper._sweep import run_sweep

        return run_sweep(self, self._task_function, arguments)


def _catch_exit(task_function: TaskFunction) -> TaskFunction:
    """Turn `sys.exit` into an exception that Hydra records as the job's failure.

    The wrapper refers to nothing in this module, so a launcher's workers need not have it.
    """

    @functools.wraps(task_function)
    def run_task(config: DictConfig) -> Any:
        try:
            return task_function(config)
        except SystemExit as error:
            # An exit that answers Ctrl-C or a signal, as on preemption, is not the job's failure.
            handlers = map(signal.getsignal, signal.valid_signals())
            handler_codes = {getattr(handler, "__code__", None) for handler in handlers}
            codes = {frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)}
            if isinstance(error.__context__, KeyboardInterrupt) or codes & handler_codes:
                raise
            raise RuntimeError(f"the job called sys.exit({error.code!r})") from error

    return run_task
