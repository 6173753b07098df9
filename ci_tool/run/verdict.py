"""Decides the verdict of a run whose jobs have all ended."""

from collections.abc import Sequence
from dataclasses import dataclass

from ci_tool.base.errors import CannotTest, ExitCode
from ci_tool.report.model import Failure, Report
from ci_tool.report.summary import points_at_the_wheel
from ci_tool.run.execution.completeness import incomplete_reason
from ci_tool.run.execution.results import JobRun


@dataclass(frozen=True)
class JobStanding:
    """What a job adds to the verdict, beyond the failures in the report."""

    incomplete_reason: CannotTest | None  # why it cannot pass, even if none of its failures counts
    is_explained_by_failures: bool = False  # its failures tell why, so the reason needs no warning beside them


@dataclass(frozen=True)
class Decision:
    """A pass or a fail. A run that can be given neither raises CannotTest."""

    has_passed: bool
    warnings: tuple[str, ...]


def standings_of(runs: Sequence[JobRun]) -> list[JobStanding]:
    """Return the standing of each job that counts.

    Tests are split across shards, so this shard may get none from a small suite. And one of the suites in `all` may
    have no case for this card. Such an empty job is ignored, unless all jobs are empty.
    """
    counted = [run for run in runs if not (_is_an_empty_share(run) or has_no_case_here(run))]
    if not counted:
        counted = list(runs)
    standings = []
    for run in counted:
        is_explained = bool(run.with_outcome("failed")) and not run.abort_reason
        standings.append(JobStanding(incomplete_reason(run), is_explained_by_failures=is_explained))
    return standings


def _is_an_empty_share(run: JobRun) -> bool:
    """Whether the job's tests were divided among shards, and this shard got none."""
    return bool(run.collection) and not run.results


def has_no_case_here(run: JobRun) -> bool:
    """Whether the job came with `all` or is narrowed by -k, ended cleanly, and skipped each of its tests."""
    outcomes = {result.outcome for result in run.results.values()}
    return run.job.may_skip_every_test and outcomes == {"skipped"} and run.has_ended_cleanly


def would_pass(report: Report, jobs: Sequence[JobStanding]) -> bool:
    """Whether the run would pass if it ended here."""
    is_blocked = any(failure.blocking for failure in report.failures)
    return not is_blocked and not any(job.incomplete_reason for job in jobs)


def decide(report: Report, jobs: Sequence[JobStanding]) -> Decision:
    """Decide from the report so far and its jobs. Raise CannotTest if the tests could not judge the wheel."""
    blocking = [part for failure in report.failures if failure.blocking for part in failure.each_part]
    if blocking:
        return _decide_on_failures(blocking, jobs)
    reasons = [job.incomplete_reason for job in jobs if job.incomplete_reason]
    if reasons:
        raise CannotTest("; ".join(reason.message for reason in reasons), reasons[0].hint)
    if not report.counts["passed"] and not report.accepted_count:
        # A merged report repeats the warning, beside the passes of other shards.
        where = "".join(f" in {shard.name}" for shard in report.shards)
        warning = f"No test passed{where}: each one that ran is waived, or fails without the new wheel too."
        return Decision(has_passed=True, warnings=(warning,))
    return Decision(has_passed=True, warnings=())


def _decide_on_failures(blocking: Sequence[Failure], jobs: Sequence[JobStanding]) -> Decision:
    """Fail the run, unless every failure shows only that the tests could not judge the wheel."""
    obstacles = [obstacle_in(failure) for failure in blocking]
    if all(obstacles):
        raise CannotTest(f"{obstacles[0]}: {blocking[0].evidence}", blocking[0].advice)
    warnings = tuple(
        f"Not tested: {job.incomplete_reason.message}"
        for job in jobs
        if job.incomplete_reason and not job.is_explained_by_failures
    )
    return Decision(has_passed=False, warnings=warnings)


def obstacle_in(failure: Failure) -> str | None:
    """Return what kept the tests from judging the wheel, if that is all that this failure shows."""
    if failure.owner == "infrastructure":
        return "the machine failed"
    is_missing = failure.category == "missing-dependency" and not failure.is_guess
    if is_missing and not points_at_the_wheel(failure):
        return "the tests need something that is not installed"
    return None


def with_decision(report: Report, decision: Decision) -> Report:
    """Return the report with the decision's verdict and warnings."""
    warnings = [*report.warnings, *decision.warnings]
    if decision.has_passed:
        return report.model_copy(update={"verdict": "pass", "exit_code": ExitCode.PASSED, "warnings": warnings})
    return report.model_copy(update={"verdict": "fail", "exit_code": ExitCode.FAILED, "warnings": warnings})
