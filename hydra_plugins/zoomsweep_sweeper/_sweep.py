"""Run a Hydra application's sweep as a run of the pipeline, and write the best jobs."""

import logging
import shlex
import sys
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import CompactHydraException
from hydra.plugins.sweeper import Sweeper
from hydra.types import TaskFunction
from omegaconf import DictConfig, OmegaConf

from hydra_plugins.zoomsweep_sweeper._backend import LauncherBackend
from hydra_plugins.zoomsweep_sweeper._objective import ApplicationObjective
from hydra_plugins.zoomsweep_sweeper._overrides import Overrides
from surrogate.searchers.search import get_mode_signs, require_count
from sweep.config.run_config import PythonInputs, RunConfig
from sweep.config.schema import ModelSettings, Settings
from sweep.config.space import parse_space
from sweep.errors import InputError, RunError
from sweep.metrics.metric import Metric
from sweep.pipeline import execute_run
from sweep.storage import files
from sweep.storage.run import Run, read_run

logger = logging.getLogger(__name__)

RESULTS_FILE_NAME = "optimization_results.yaml"  # as Hydra's other sweepers name it
RUN_DIRECTORY_NAME = "zoomsweep"  # in `hydra.sweep.dir`, which launchers and callbacks write to
_MIN_ROUND_SIZE = 10
_MAX_ROUND_COUNT = 100  # each round fits the surrogate to all results, and again on resuming


def run_sweep(
    sweeper: Sweeper, task_function: TaskFunction, arguments: list[str]
) -> dict[str, Any]:
    """Start or resume the sweep in `hydra.sweep.dir`, and return its results."""
    assert sweeper.config and sweeper.hydra_context
    config = sweeper.config
    options: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
    arguments = [f"{key}={value}" for key, value in options["params"].items()] + arguments
    parser = OverridesParser.create(config_loader=sweeper.hydra_context.config_loader)
    directory = Path(config.hydra.sweep.dir).absolute()
    command = shlex.join(_build_resume_arguments(config, directory))
    try:
        objectives = _build_objectives(options["mode"])
        columns = [metric.column for metric in objectives]
        overrides = Overrides(parser.parse_overrides(arguments), options["when"], columns)
        run_config = _build_run_config(config, overrides, objectives, directory, command)
    except ValueError as error:
        raise CompactHydraException(f"hydra/sweeper=zoom: {error}") from None
    backend = LauncherBackend(sweeper, overrides, objectives)
    objective = ApplicationObjective(backend, config, overrides.fixed, task_function)
    logger.info("To resume this sweep: %s", command)
    try:
        run = read_run(execute_run(run_config, objective=objective, quiet=True))
    except (InputError, RunError) as error:
        message = str(error).removeprefix("out: ").replace("another out", "another hydra.sweep.dir")
        raise CompactHydraException(f"hydra/sweeper=zoom: {message}") from None
    except KeyboardInterrupt as error:
        error.__notes__ = [f"To resume this sweep: {command}"]
        raise
    results = _summarize_results(run, overrides)
    OmegaConf.save(OmegaConf.create(results), directory / RESULTS_FILE_NAME)
    logger.info("The results are in %s", directory / RESULTS_FILE_NAME)
    logger.info("The report is %s", run.folder / files.REPORT)
    return results


def _build_objectives(mode: Any) -> tuple[Metric, ...]:
    modes = ["min" if sign > 0 else "max" for sign in get_mode_signs(mode)]
    names = [f"value_{index}" for index in range(len(modes))] if modes[1:] else ["value"]
    return tuple(map(Metric, names, modes))


def _build_run_config(
    config: DictConfig,
    overrides: Overrides,
    objectives: tuple[Metric, ...],
    directory: Path,
    command: str,
) -> RunConfig:
    """`command` is stored for the pages to show, since `python -m sweep` cannot resume the run."""
    options = config.hydra.sweeper
    trial_count, round_size = require_count("trials", options.trials), options.round_size
    if round_size is None:
        round_size = max(_MIN_ROUND_SIZE, trial_count // _MAX_ROUND_COUNT)
    require_count("round_size", round_size)
    settings = Settings(
        space=overrides.entries,
        search={"name": "zoom", "_target_": "surrogate.ZoomSearch", "round_size": round_size},
        model=ModelSettings(
            "custom", function=config.hydra.job.name, arguments={"hydra_command": command}
        ),
        trials=trial_count,
        finalists=0,
        metric=[metric.name for metric in objectives],
        mode=[metric.mode for metric in objectives],
        seed=require_count("seed", options.seed, 0),
        synchronous=True,
        out=str(directory / RUN_DIRECTORY_NAME),
    )
    return RunConfig(
        settings=settings,
        entries=overrides.entries,
        space=parse_space(overrides.entries),
        objectives=objectives,
        overrides=[],
        warnings=[],
        auto_entries={},
        get_effective_value=lambda name, values: values.get(name),
        python_inputs=PythonInputs(),
    )


def _build_resume_arguments(config: DictConfig, directory: Path) -> list[str]:
    """Return this process's command line, with `hydra.sweep.dir` set to `directory`."""
    prefix = "hydra.sweep.dir="
    overrides = {*config.hydra.overrides.task, *config.hydra.overrides.hydra}
    arguments = list(sys.orig_argv)
    # Hydra's parser needs all overrides to be adjacent.
    end = max((i + 1 for i, a in enumerate(arguments) if a in overrides), default=len(arguments))
    override = prefix + QuotedString(str(directory), Quote.double).with_quotes()
    return [*(a for a in arguments[:end] if not a.startswith(prefix)), override, *arguments[end:]]


def _summarize_results(run: Run, overrides: Overrides) -> dict[str, Any]:
    assert run.summary
    has_front, trials = bool(run.other_objectives), run.trials.set_index("trial")
    entries: list[dict[str, Any]] = []
    for point in run.summary["front"] if has_front else [run.summary["best"]]:
        job, config = point["trials"][0], point["config"]
        values = [float(trials.loc[job, metric.column]) for metric in run.objectives]
        entries.append({"job": job, "params": overrides.decode_config(config), "values": values})
        command = shlex.join(overrides.build_job_overrides(config))
        title, returned = ("On the front", values) if has_front else ("Best", values[0])
        logger.info("%s: job %d, with %s, returned %s", title, job, command, returned)
    if has_front:
        return {"name": "zoom", "solutions": entries}
    job, params, [value] = entries[0].values()
    return {"name": "zoom", "best_job": job, "best_params": params, "best_value": value}
