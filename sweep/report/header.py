"""The text at the top of a page: the run's status and its result."""

from dataclasses import dataclass
from pathlib import PurePath

from sweep.report.commands import build_resume_command, describe_python_variables
from sweep.reporting.analysis.searched import SearchedTrials, get_nested
from sweep.reporting.answer import build_closing_lines
from sweep.reporting.formatting import format_config, format_value
from sweep.reporting.phrases import format_count
from sweep.storage.run import Run

_MAX_SHORT_HEADLINE_LENGTH = 110


@dataclass(frozen=True)
class RunHeader:
    """The header of a run's page.

    Attributes:
        state: The run's status and its trial count.
        facts: Short tags, such as the data set's name and the number of failed trials.
        headline: The first line of the result.
        details: The result's other lines.
        warnings: The warnings from reading the table.
        error: Why the run failed; empty unless it did.
        resume_label: The sentence that introduces `resume_command`.
        resume_command: The command that resumes a stopped or failed run; empty for any other.
    """

    state: str
    facts: list[str]
    headline: str
    details: list[str]
    warnings: list[str]
    error: str
    resume_label: str
    resume_command: str

    @property
    def headline_class(self) -> str:
        """The headline's CSS class. A long headline gets a smaller font."""
        return "long" if len(self.headline) > _MAX_SHORT_HEADLINE_LENGTH else "short"


def build_header(searched: SearchedTrials) -> RunHeader:
    """Build the header of a run in any state."""
    run, status = searched.run, _get_status(searched.run)
    lines = (
        build_closing_lines(run.summary, run.trials)
        if run.summary
        else _describe_best_so_far(searched)
    )
    counts = {s: (run.trials["status"] == s).sum() for s in ("pruned", "diverged", "failed")}
    if searched.constraints:
        is_infeasible = (run.trials["status"] == "ok") & ~searched.get_candidate_mask(run.trials)
        counts["infeasible"] = is_infeasible.sum()
    counts["from a warm start"] = (~searched.is_from_this_run).sum()
    facts = [get_objective_name(run), *[run.task] * (run.task != "custom")]
    facts += [f"{count:,} {label}" for label, count in counts.items() if count]
    has_failed = status == "failed"
    resume_label = (
        "To resume it once the cause is fixed"
        if has_failed
        else "This run was stopped. To resume it"
    )
    return RunHeader(
        state=format_progress(run),
        facts=[fact for fact in facts if fact],
        headline="This run failed." if has_failed else lines[0],
        details=lines if has_failed else lines[1:],
        warnings=get_nested(run.summary, "dataset", "warnings") or [],
        error=(run.error or "") * has_failed,
        resume_label=f"{resume_label}{describe_python_variables(run)}:",
        resume_command=build_resume_command(run) if status in ("stopped", "failed") else "",
    )


def get_objective_name(run: Run) -> str:
    """Return the name of the tuned function or program, or else of the data set."""
    if function_name := get_nested(run.settings, "model", "function"):
        return PurePath(function_name).name
    if command := get_nested(run.settings, "model", "command"):
        return " ".join(PurePath(argument).name for argument in command[:2] if argument[:1] != "-")
    name = get_nested(run.summary, "dataset", "name") or get_nested(run.settings, "dataset", "name")
    if name == "file":
        return PurePath(get_nested(run.settings, "dataset", "path") or "a table in memory").name
    return str(name or "")


def format_progress(run: Run) -> str:
    """Return the run's status and its trial count, such as "training: 4 of 100 trials"."""
    status, trial_count = _get_status(run), format_count(len(run.trials), "trial")
    if status == "finished":
        return trial_count
    if run.is_open_ended:
        return f"{status}: {trial_count}, with a time limit of {run.settings['time_limit']}"
    if not run.planned:
        return "starting" if run.active else f"{status} before its first trial"
    return f"{status}: {len(run.trials):,} of {run.planned:,} trials"


def _get_status(run: Run) -> str:
    if run.summary:
        return "finished"
    return "training" if run.active else "failed" if run.error else "stopped"


def _describe_best_so_far(searched: SearchedTrials) -> list[str]:
    best_index, metric = searched.best, searched.metric
    if best_index is None and searched.has_score:
        return [f"No trial meets the constraints ({', '.join(searched.constraints)}) yet."]
    if best_index is None:
        return ["No trial has a score yet."]
    config_text = format_config(searched.configs[best_index])
    return [
        f"Best{' feasible' * bool(searched.constraints)} so far: "
        f"{metric.label} {format_value(metric.values[best_index])}"
        + (f", with {config_text}." if config_text else "."),
        "That is one trial's score, and partly luck. The winner is chosen when the run finishes.",
    ]
