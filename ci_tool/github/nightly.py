"""The first and the last step of the scheduled workflow.

`start` plans the jobs, unless the commit already has a verdict on this wheel. `finish` updates the tracking issues, and
stores the verdict in a commit status, where the next night's `start` finds it.
"""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ci_tool.base.errors import CiToolError, ExitCode
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.settings import IssueRoutes, load_settings
from ci_tool.config.workflows import NIGHTLY
from ci_tool.envs.selection import USUAL_NIGHTLY_AGE
from ci_tool.github.earlier_kernels import delete_replaced_kernels, last_run_with_kernels
from ci_tool.github.event import CurrentRun
from ci_tool.github.model import CommitStatus, StatusState
from ci_tool.github.repository import Repository
from ci_tool.github.statuses import NIGHTLY_CONTEXT, STATE_OF_VERDICT
from ci_tool.github.step_outputs import write_job_outputs
from ci_tool.github.tracking import bisected_causes, track
from ci_tool.report import github_actions
from ci_tool.report.level_summary import verdict_levels
from ci_tool.report.model import Report, WheelInfo
from ci_tool.workflow.flags import StageFilter
from ci_tool.workflow.listing import list_shards
from ci_tool.workflow.placement import OnProjectRunners
from ci_tool.workflow.plan_inputs import set_plan_inputs
from ci_tool.workflow.planning import make_plan

# The date in a nightly's version, such as 0.7.0.dev20261203.
_NIGHTLY_DATE = re.compile(r"\.dev(\d{8})")


@dataclass(frozen=True)
class NightlyStart:
    """How `nightly start` ends."""

    message: str  # the planned shards, or why there are none
    exit_code: ExitCode


@dataclass(frozen=True)
class Nightly:
    """The nightly job, in one of its steps of an Actions run."""

    repository: Repository
    run: CurrentRun

    @classmethod
    def from_environment(cls) -> Self:
        """Make the job for the current Actions run."""
        return cls(Repository.from_environment(), CurrentRun.from_environment())

    def start(self, workflow: str, wheel: WheelOptions, *, config: Path | None, plan_file: Path) -> NightlyStart:
        """Resolve the wheel, write the plan, and set the outputs that start its jobs.

        If this commit was already tested with that wheel, start nothing, and repeat the earlier verdict.
        """
        settings = load_settings(config)
        plan = make_plan(workflow, StageFilter(), config, settings, OnProjectRunners(settings))
        with github_actions.stop_commands():
            set_plan_inputs(plan, wheel, settings, config)
        assert plan.candidate
        plan.commit = self.run.sha

        earlier = self.earlier_verdict(plan.workflow, plan.candidate)
        if earlier:
            return _repeat_verdict(earlier, plan.candidate)
        if plan.bisect:
            plan.bisected = bisected_causes(self.repository)
        plan.save(plan_file)
        write_job_outputs(plan, kernels_run=last_run_with_kernels(self.repository, plan, this_run=self.run.id))
        return NightlyStart(list_shards(plan), ExitCode.PASSED)

    def earlier_verdict(self, workflow: str, wheel: WheelInfo) -> CommitStatus | None:
        """Return the status that makes testing this wheel needless. A run that someone starts by hand always tests."""
        if not self.run.is_scheduled or self.run.is_rerun:
            return None
        for status in self._statuses(workflow):
            if (status.description or "").endswith(_wheel_label(wheel)):
                return status if status.has_verdict else None
        return None

    def finish(self, report: Report, config: Path | None = None) -> list[str]:
        """Update the tracking issues and the commit's status, and say what was done. A newer result is not replaced."""
        workflow = report.workflow or NIGHTLY
        newer_statuses = self._newer_statuses(workflow, report)
        messages = []
        if any(status.state == "success" for status in newer_statuses):
            messages.append("The issues are left as they are, since a newer run has passed at this commit.")
        elif self.run.is_on_default_branch:
            messages += track(report, self.repository, self.run.url, _issue_routes(config))

        wheel = report.candidate
        # The status lets later nights skip this wheel, so only a whole run on a nightly may set it.
        if wheel is None or wheel.nightly_date is None or report.partial:
            return messages
        if newer_statuses:
            messages.append(f"The status {_context(workflow)} is left as it is, since it has a newer result.")
            return messages
        self.repository.create_status(
            self.run.sha,
            context=_context(workflow),
            state=_state(report),
            description=f"{_short_verdict(report)}: {_wheel_label(wheel)}",
            target_url=self.run.url,
        )
        return messages

    def free_storage(self) -> None:
        """Delete the kernels of earlier nights that no run will start from. A failure does not change the verdict."""
        if not self.run.is_scheduled:
            return
        try:
            delete_replaced_kernels(self.repository, this_run=self.run.id)
        except CiToolError as error:
            message = f"The kernels of earlier nights were not deleted: {error.message}"
            github_actions.Annotations().add("warning", message, title="ci-tool")

    def _newer_statuses(self, workflow: str, report: Report) -> list[CommitStatus]:
        """Return the statuses in which other runs have left a newer result than the report."""
        if report.candidate is None or report.candidate.nightly_date is None:
            return []
        other_runs = [status for status in self._statuses(workflow) if status.target_url != self.run.url]
        return [status for status in other_runs if _is_newer(status, report.candidate.nightly_date, report.started)]

    def _statuses(self, workflow: str) -> list[CommitStatus]:
        """Return the statuses that a workflow's runs have left on this commit, newest first."""
        return [status for status in self.repository.statuses(self.run.sha) if status.context == _context(workflow)]


def _issue_routes(config: Path | None) -> IssueRoutes:
    """Read the routes from the checkout. A mistake in its config.yaml must not cost the night its issues."""
    try:
        return load_settings(config).issues
    except CiToolError as error:
        message = f"The issues get no assignees or labels from config.yaml: {error.message}"
        github_actions.Annotations().add("warning", message, title="ci-tool")
        return IssueRoutes()


def _repeat_verdict(earlier: CommitStatus, wheel: WheelInfo) -> NightlyStart:
    """Say that there is nothing new to test, and stay as green or as red as the earlier run."""
    has_passed = earlier.state == "success"
    outcome = "passed" if has_passed else "failed"
    message = (
        f"no new nightly since {wheel.nightly_date}: {wheel.version} {outcome} at this commit, in {earlier.target_url}"
    )
    github_actions.add_summary(message)
    if has_passed:
        is_long_ago = (wheel.age_days or 0) > USUAL_NIGHTLY_AGE
        github_actions.Annotations().add("warning" if is_long_ago else "notice", message, title="ci-tool")
        return NightlyStart(message, ExitCode.PASSED)
    github_actions.Annotations().add("error", message, title="ci-tool")
    return NightlyStart(message, ExitCode.FAILED)


def _is_newer(status: CommitStatus, nightly_date: datetime.date, started: datetime.datetime) -> bool:
    """Whether the status is about a later nightly, or is a verdict on the same one that came after `started`."""
    match = _NIGHTLY_DATE.search(status.description or "")
    if match is None:
        return False
    status_night = match[1]
    tested_night = f"{nightly_date:%Y%m%d}"
    if status_night != tested_night:
        return status_night > tested_night
    return status.has_verdict and status.created_at is not None and status.created_at > started


def _context(workflow: str) -> str:
    """Name a workflow's status. Each has its own, so that one workflow's pass never stands for another."""
    if workflow == NIGHTLY:
        return NIGHTLY_CONTEXT
    return f"{NIGHTLY_CONTEXT}/{workflow}"


def _state(report: Report) -> StatusState:
    # A shard that gave no verdict gets another chance the next night.
    if any(shard.verdict not in ("pass", "fail") for shard in report.shards):
        return "error"
    return STATE_OF_VERDICT[report.verdict]


def _short_verdict(report: Report) -> str:
    """Give the verdict in few enough words to leave room for the wheel's label in a status."""
    text: str = report.verdict
    levels = verdict_levels(report)
    if levels:
        text += f" at level {', '.join(levels)}"
    if not report.launches_emulated:
        return text
    if report.kernels_run:
        return f"{text} (some sm_80 kernels ran on an emulator)"
    return f"{text} (sm_80 kernels ran on an emulator)"


def _wheel_label(wheel: WheelInfo) -> str:
    """Return the end of a status's description, by which a later night knows which wheel was tested."""
    return f"{wheel.version}, sha256 {(wheel.sha256 or '')[:16]}"
