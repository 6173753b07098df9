"""Hands a plan to the later jobs of an Actions run, and shows a report on the run's page."""

import json
import re

from ci_tool.report import github_actions, markdown, summary
from ci_tool.report.level_summary import caveat
from ci_tool.report.model import Failure, Report
from ci_tool.workflow.plan import WAVES, Plan

# FILE:LINE with a relative path, which is how a frame names a line of the project's own code.
_PROJECT_LINE = re.compile(r"(?P<file>[^/:][^:]*):(?P<line>\d{1,9})")


def write_job_outputs(plan: Plan, *, kernels_run: int | None = None) -> None:
    """Set the step's outputs from which the later jobs take the plan's id, its commit and their matrices.

    `kernels_run` is the id of the Actions run from whose kernels they start.
    """
    github_actions.set_output("plan-id", plan.id)
    github_actions.set_output("commit", plan.commit or "")
    github_actions.set_output("fail-fast", json.dumps(plan.fail_fast))
    if kernels_run:
        github_actions.set_output("kernels-run", str(kernels_run))
    for wave in WAVES:
        matrix = plan.matrix(wave)
        # Actions refuses an empty matrix. An empty output makes the workflow skip the job instead.
        github_actions.set_output(wave, json.dumps(matrix) if matrix else "")


def publish_report(report: Report) -> None:
    """Publish a report as the step's outputs, summary and annotations."""
    github_actions.set_output("verdict", report.verdict)
    github_actions.set_output("version", report.candidate.version if report.candidate else "")
    github_actions.add_summary(markdown.render(report))

    annotations = github_actions.Annotations()
    headline = _join_lines(summary.headline(report), caveat(report))
    if report.error:
        annotations.add("error", f"{headline}\n{report.error.message}\n{report.error.hint}", title="ci-tool")
    else:
        annotations.add("notice", headline, title="ci-tool")
    for failure in report.failures:
        _annotate_failure(annotations, failure)
    for label, text in summary.facts(report):
        if label in ("warning", "conflict"):
            annotations.add("warning", text, title="ci-tool")


def _annotate_failure(annotations: github_actions.Annotations, failure: Failure) -> None:
    """Add a failure's annotation, at the project's line if the failure names one."""
    kind: github_actions.Kind = "error" if failure.blocking else "warning"
    title = summary.cause_title(failure)
    advice = [f"{heading}: {text}" for heading, text in summary.side_by_side(failure)] or [failure.advice]
    message = _join_lines(failure.evidence, failure.comparison_note, *advice, failure.repro)
    places = (_PROJECT_LINE.fullmatch(part.frame or "") for part in failure.each_part)
    place = next(filter(None, places), None)
    if place:
        annotations.add(kind, message, title=title, file=place["file"], line=int(place["line"]))
    else:
        annotations.add(kind, message, title=title)


def _join_lines(*lines: str | None) -> str:
    return "\n".join(line for line in lines if line)
