"""What a run can tune: the built-in network, alone or as an ensemble, or a user's function."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.config.run_config import RunConfig

if TYPE_CHECKING:
    from sweep.objectives.objective import Objective


def create_objective(run_config: RunConfig, frame: Any, parent: Path) -> "Objective":
    """Load the data and build the objective. `parent` holds the run unless `out` is set."""
    if run_config.settings.is_custom:
        from sweep.objectives.function.objective import FunctionObjective

        return FunctionObjective(run_config, frame)
    from sweep.objectives.ensemble import EnsembleObjective
    from sweep.objectives.network import NetworkObjective

    return (EnsembleObjective if run_config.settings.ensemble else NetworkObjective)(
        run_config, frame, parent
    )
