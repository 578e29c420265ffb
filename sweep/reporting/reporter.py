"""Analyze a run in the background and write its report. A failure here never fails the run."""

import sys
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweep.process.threads import run_in_daemon_thread
from sweep.storage.history import RunHistory
from sweep.storage.run import read_run

if TYPE_CHECKING:
    from sweep.reporting.analysis.findings import Findings

_MIN_TRIALS_FOR_EARLY_ANALYSIS = 200


class ReportBuilder:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._survey: Future[Any] | None = None
        self._findings: Future[Findings] | None = None

    def load_report_modules(self) -> None:
        with suppress(Exception):  # `write_report` reports the error
            import sweep.report.page  # noqa: F401

    def on_batch_end(self, history: RunHistory) -> None:
        """The slow analyses need only the survey, so they run concurrently with the zoom."""
        is_large = len(history.results) >= _MIN_TRIALS_FOR_EARLY_ANALYSIS
        if is_large and history.rounds[-1].phase == "survey":
            from sweep.reporting.analysis.findings import analyze_survey

            run = read_run(self._directory)
            self._survey = run_in_daemon_thread(lambda: analyze_survey(run))

    def on_search_end(self) -> None:
        self._findings = self._start_analysis()

    def build_paper_summary(self) -> dict[str, Any]:
        from sweep.reporting.analysis.findings import build_paper_summary

        has_findings = self._findings and not self._findings.exception()
        return build_paper_summary(
            self._findings.result() if self._findings and has_findings else None
        )

    def write_report(self) -> None:
        try:
            from sweep.report.page import write_report

            findings = (self._findings or self._start_analysis()).result()
            write_report(replace(read_run(self._directory), active=False), findings)
        except Exception as error:
            print(
                f"warning: the run is finished, but its report failed ({error!r}); "
                "python -m sweep.report RUN tries again.",
                file=sys.stderr,
            )

    def _start_analysis(self) -> "Future[Findings]":
        from sweep.reporting.analysis.findings import analyze_run

        run, survey = read_run(self._directory), self._survey

        def compute_findings() -> "Findings":
            # If the survey's analysis failed, repeating it here raises the error.
            return analyze_run(run, survey.result() if survey and not survey.exception() else None)

        return run_in_daemon_thread(compute_findings)
