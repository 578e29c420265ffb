"""Which instance type the autoscaler asks for next. cluster/gpu.yaml names this to Ray.

Ray's own choice ignores launch failures, so it would request an unavailable type indefinitely.
"""

from typing import Any

from sweep.backends.ray_internals import score_utilization


def score(
    node_resources: dict[str, Any],
    resources: list[dict[str, Any]],
    node_type: str,
    *,
    node_availability_summary: Any,
) -> tuple[float, ...] | None:
    """Ray launches the type with the highest score. The most recently unavailable ranks last."""
    utilization = score_utilization(
        node_resources, resources, node_type, node_availability_summary=node_availability_summary
    )
    if utilization is None:
        return None
    record = node_availability_summary.node_availabilities.get(node_type)
    unavailable_time = record.last_checked_timestamp if record and not record.is_available else 0
    return (-unavailable_time, *utilization)
