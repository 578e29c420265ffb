"""Renders figures to image files with the system's browser. Requires the `images` extra."""

from pathlib import Path
from tempfile import TemporaryDirectory

import kaleido
import plotly.graph_objects as go
from choreographer.browsers import Chromium

from sweep.errors import RunError
from sweep.storage import files


class _OfflineChromium(Chromium):
    """Chromium with background networking and DNS disabled."""

    def get_cli(self) -> list[str]:
        """Return the browser's command line."""
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        return [*super().get_cli(), *offline]


def write_images(figures: dict[Path, go.Figure], image_format: str, browser_path: str) -> None:
    """Render each figure to its path, as "png", "svg" or "pdf"."""
    image_options = {"format": image_format, "scale": 2 if image_format == "png" else 1}
    # Kaleido would fetch MathJax, and no figure has a formula.
    options = {"browser_cls": _OfflineChromium, "mathjax": False, "timeout": 300}
    # Kaleido would follow a symbolic link at the destination.
    with TemporaryDirectory(prefix="zoomsweep") as temporary_directory:
        jobs = [
            {"fig": figure, "path": Path(temporary_directory, path.name), "opts": image_options}
            for path, figure in figures.items()
        ]
        if errors := kaleido.write_fig_from_object_sync(
            jobs, kopts=options | {"path": browser_path}
        ):
            raise RunError(f"the browser could not render a figure: {errors[0]}")
        for path in figures:
            files.copy_atomically(Path(temporary_directory, path.name), path)
