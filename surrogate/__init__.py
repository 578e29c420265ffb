"""Surrogate MLPs, the zoom, and Ray Tune searchers. Ray is imported only when a searcher is."""

from typing import TYPE_CHECKING, Any

from surrogate.searchers.zoom import Zoom
from surrogate.space.space import Axis, Space

if TYPE_CHECKING:
    from surrogate.integrations.ray_searchers import (
        GridSearch,
        PaperZoomSearch,
        RandomSearch,
        ZoomSearch,
    )

__all__ = ["Axis", "GridSearch", "PaperZoomSearch", "RandomSearch", "Space", "Zoom", "ZoomSearch"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import surrogate.integrations.ray_searchers as ray_searchers

    return getattr(ray_searchers, name)
