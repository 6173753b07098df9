"""Composes the bot's comments. Text that comes from other comments, logs and reports is escaped."""

import re
from dataclasses import dataclass, replace
from typing import Self

from ci_tool.base.errors import CiToolError
from ci_tool.github.grammar import help_text
from ci_tool.github.model import Comment
from ci_tool.github.statuses import REQUIRED_CONTEXT
from ci_tool.report import markdown, summary
from ci_tool.report.markdown import as_text
from ci_tool.report.markdown_limits import fit
from ci_tool.report.model import Report
from ci_tool.run.request import NO_BASELINE
from ci_tool.workflow.plan import Plan

# A `RunMarker` at the very end of a comment.
_RUN_MARKER = re.compile(
    r"<!-- ci-tool-run (?P<run_id>\d+) (?P<sha>[0-9a-f]{40}) (?P<context>ci-tool(?:/partial)?) "
    r"(?P<state>running|ended|stopped) -->\Z"
)
_LONGEST_MARKER = 200
_PARTLY_TESTED = f"**Partly Tested:** this run cannot satisfy the `{REQUIRED_CONTEXT}` status."


@dataclass(frozen=True)
class RunMarker:
    """The hidden last line of a run's comment, by which other runs of the same pull request know of this one."""

    run_id: int
    sha: str  # the commit that the run tests
    context: str  # of the commit status that the run sets
    state: str  # running, ended or stopped

    def __str__(self) -> str:
        return f"<!-- ci-tool-run {self.run_id} {self.sha} {self.context} {self.state} -->"

    @classmethod
    def from_comment(cls, comment: Comment) -> Self | None:
        """Read the marker that ends a comment, if one does. Anyone can type one, so check the author too."""
        match = _RUN_MARKER.search(comment.body.rstrip()[-_LONGEST_MARKER:])
        if match is None:
            return None
        return cls(run_id=int(match["run_id"]), sha=match["sha"], context=match["context"], state=match["state"])


def origin_line(sha: str, request: Comment, run_url: str) -> str:
    """Return the line that says what a run tests, who asked for it, and where its logs are."""
    return f"Commit {sha}, [asked for]({request.url}) by {as_text(request.author)}. [Jobs and logs]({run_url})."


def run_triggered(plan: Plan, origin: str, marker: RunMarker) -> str:
    """Return the text with which a run's comment begins its life. `origin` is from `origin_line`."""
    assert plan.candidate
    facts = [
        ("Wheel", summary.describe_wheel(plan.candidate)),
        ("Stages", ", ".join(shard.name for shard in plan.shards)),
    ]
    if plan.baseline != NO_BASELINE:
        compares_speed = any(shard.stage.compare_speed for shard in plan.shards)
        when = "to compare speed, and if a test fails" if compares_speed else "if a test fails"
        facts.append(("Baseline", f"{plan.baseline}, {when}"))
    facts += [("Partly", reason) for reason in plan.partial]
    facts += [("Warning", warning) for warning in plan.warnings]

    blocks = [f"### Run triggered\n\n{origin}"]
    if plan.partial:
        blocks.append(_PARTLY_TESTED)
    blocks.append(markdown.fact_list(facts))
    return fit(blocks, str(marker))


def run_ended(report: Report, origin: str, marker: RunMarker, *, head_moved: bool, is_superseded: bool) -> str:
    """Return the text that replaces a run's comment once there is a verdict."""
    headline, *details = markdown.blocks(report, depth=3, brief=True)
    notes = [headline, origin]
    if report.partial:
        notes.append(_PARTLY_TESTED)
    if head_moved:
        notes.append("The pull request has a newer commit, which this run did not test.")
    if is_superseded:
        notes.append(f"**Superseded:** a later command has set the `{marker.context}` status, which stays as it is.")
    # The notes go into the first block, which `fit` never drops.
    return fit(["\n\n".join(notes), *details], str(marker))


def run_stopped(marker: RunMarker, run_url: str, stopped_by: Comment) -> str:
    """Return the text that replaces the comment of a run that a later command has stopped."""
    text = (
        f"[The run]({run_url}) on {marker.sha} was stopped by "
        f"[a comment]({stopped_by.url}) of {as_text(stopped_by.author)}."
    )
    return fit([f"### Run stopped\n\n{text}"], str(replace(marker, state="stopped")))


def commit_skipped(sha: str, request: Comment, reason: str) -> str:
    """Return the answer to `/bot skip`."""
    return fit(
        [f"### Skipped\n\n{as_text(request.author)} passed {sha} without testing it:", markdown.code_block(reason)]
    )


def command_refused(error: CiToolError, request: Comment) -> str:
    """Return the answer to a command that could not be carried out."""
    explanation = f"{as_text(error.message)}. {as_text(error.hint)}"
    return fit([f"No run was started for [this comment]({request.url}): {explanation}"])


def command_list() -> str:
    """Return the answer to `/bot help`."""
    return fit([help_text()])
