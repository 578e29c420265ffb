import pytest

from sweep.reporting.analysis import findings
from sweep.reporting.reporter import ReportBuilder
from tests.runs.worker_pool import start_ray_with_forked_workers


@pytest.fixture(scope="module")
def function_ray():
    """Like `local_ray`, but a function's worker starts at once."""
    with start_ray_with_forked_workers(cpus=4):
        yield


@pytest.fixture
def without_report(tmp_path, monkeypatch):
    """Run in `tmp_path` with no analyses or pages, which take longer than a small search."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(findings, "analyze_run", lambda *arguments: None)
    for name in ("load_report_modules", "write_report"):
        monkeypatch.setattr(ReportBuilder, name, lambda self: None)
