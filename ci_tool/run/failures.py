"""Builds the parts of a report from the runs of its jobs: the jobs, the tests, and one failure for each cause."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ci_tool.base import redact
from ci_tool.base.levels import Level, LevelName
from ci_tool.report.combining import best_script, combined
from ci_tool.report.failure_record import FailureRecord
from ci_tool.report.model import Failure, StageInfo, TestResult
from ci_tool.run.cause_ids import start_cause
from ci_tool.run.execution.results import Fault, JobRun, Result
from ci_tool.run.experiments.failed_start import FailedStart
from ci_tool.run.repro import ReproCommands
from ci_tool.run.test_id import KERNEL_DUTY, TestId
from ci_tool.run.waiving import offer_waiver
from ci_tool.triage.identity import cause_id

_LONGEST_STACK = 8000
# A script can run one test in several pytests. The report then gives the outcome that comes first here.
_PRECEDENCE = ("failed", "not-run", "waived", "needs-gpu", "passed", "skipped")


class _FailedTest(NamedTuple):
    """One way in which one test of a job failed."""

    run: JobRun
    test: TestId
    fault: Fault
    is_blocking: bool


def stage_info_of(run: JobRun) -> StageInfo:
    """Return the report's entry for a job."""
    return StageInfo(
        name=run.job.name,
        log=f"logs/{run.log.name}",
        exit_status=run.exit_status,
        recorder_reached=run.agent_reached,
        flashinfer_imported=run.flashinfer_imported,
        kernel_launches=run.kernel_launches,
        modules=sorted(run.modules),
        restarts=run.restarts,
        level=run.level.name,
        arch=run.arch,
        collection=run.collection,
        gpus=run.gpus,
    )


def results_of(runs: Sequence[JobRun]) -> list[TestResult]:
    """Return one entry for each test of each job."""
    entries = []
    for run in runs:
        results_by_id: dict[str, list[Result]] = defaultdict(list)
        for test, result in run.results.items():
            if run.is_listed(test):
                results_by_id[run.name_of(test)].append(result)
        for public_id, results in results_by_id.items():
            worst = min(results, key=lambda result: (_PRECEDENCE.index(result.outcome), result.is_accepted))
            entries.append(_test_result(public_id, run, worst))
    return entries


def failures_of(runs: Sequence[JobRun], commands: ReproCommands, level: Level) -> list[Failure]:
    """Group the failures of jobs that all ran at `level`. A test that failed in several ways is listed under each."""
    groups: dict[object, list[_FailedTest]] = defaultdict(list)
    for run in runs:
        for test in run.with_outcome("failed"):
            for fault in run.results[test].unwaived:
                # No gate lets a job through that had to launch kernels and did not.
                is_blocking = test == KERNEL_DUTY or fault.blocks(commands.request.policy.gate)
                shared = (fault.finding.cause, fault.owner, fault.attribution.comparison, is_blocking)
                groups[shared].append(_FailedTest(run, test, fault, is_blocking))
    return [_entry(group, commands, level) for group in groups.values()]


def failure_of_start(
    start: FailedStart, commands: ReproCommands, *, level: LevelName | None, arch: str | None
) -> Failure:
    """Return the report's failure for a wheel that could not be installed or imported."""
    return Failure(
        cause=start_cause(start.error),
        category=start.error.category,
        owner=start.owner,
        evidence=start.error.message,
        advice=start.advice,
        frame=start.error.frame,
        comparison=start.comparison,
        comparison_note=start.note,
        level=level,
        arch=arch,
        repro=commands.for_start(level=level, arch=arch),
        script=start.script,
    )


def _entry(group: Sequence[_FailedTest], commands: ReproCommands, level: Level) -> Failure:
    """Return the entry for one cause. The project's own tests and the built-in ones each give an example."""
    own = [failed for failed in group if failed.run.job.kind != "built-in"]
    built_in = [failed for failed in group if failed.run.job.kind == "built-in"]
    return combined([_failure(part, commands, level) for part in (own, built_in) if part])


def _failure(group: Sequence[_FailedTest], commands: ReproCommands, level: Level) -> Failure:
    """Return one failure for all the tests that share a cause. The first of them supplies the details."""
    # By public id. A failure that the report lists under no test, such as one in a conftest.py, has the empty id.
    records: dict[str, list[FailureRecord]] = defaultdict(list)
    for failed in group:
        records[failed.run.listed_id(failed.test) or ""].append(failed.fault.record)
    first = group[0]
    fault = first.fault
    finding = fault.finding
    offer = offer_waiver([(failed.run, failed.fault) for failed in group])
    return Failure(
        cause=cause_id(*finding.cause),
        category=finding.category,
        owner=fault.owner,
        is_guess=finding.is_guess,
        evidence=finding.evidence,
        advice=fault.advice,
        frame=finding.frame,
        site=finding.site,
        tests=[public_id for public_id in records if public_id],
        comparison=fault.attribution.comparison,
        comparison_note=fault.attribution.note,
        repro=_repro(first, commands, level),
        retry=fault.is_worth_a_retry,
        stack=_shorten_stack(fault.stack) or None,
        blocking=first.is_blocking,
        stages=list(dict.fromkeys(failed.run.job.name for failed in group)),
        level=level.name,
        arch=first.run.arch,
        shows_when_timed=all(failed.fault.shows_when_timed for failed in group),
        measurement=fault.measurement,
        script=best_script(failed.fault.script for failed in group),
        waiver_causes=offer.causes,
        why_no_waiver=offer.why_none,
        records=dict(records),
    )


def _repro(failed: _FailedTest, commands: ReproCommands, level: Level) -> str:
    """Return the command that shows this failure again, with as few tests as it takes."""
    run = failed.run
    public_id = run.listed_id(failed.test)
    if failed.fault.attribution.comparison == "order-dependent":  # it passes alone, so the whole job has to run
        public_id = None
    # Without a baseline these would be skips, and a fault of the machine could not turn out to be the wheel's.
    would_be_a_skip = failed.fault.is_a_skip or failed.test in run.unproven
    needs_baseline = would_be_a_skip or run.results[failed.test].is_the_machines_fault
    return commands.for_job(
        run.job,
        public_id,
        level=level.name,
        arch=run.arch,
        needs_baseline=needs_baseline,
        needs_timing=failed.fault.shows_when_timed,
    )


def _test_result(public_id: str, run: JobRun, result: Result) -> TestResult:
    return TestResult(
        id=public_id,
        stage=run.job.name,
        outcome=result.outcome,
        seconds=result.seconds,
        detail=result.detail,
        stack=_stack_of_a_crash(result),
        retries=result.retries,
        reruns=result.reruns,
        on_baseline=result.on_baseline,
        tolerance_used=result.tolerance_used,
        accepted=result.is_accepted,
        measurements=result.measurements,
    )


def _stack_of_a_crash(result: Result) -> str | None:
    """Return the stack of a crash or a hang. An exception's traceback is kept only once, with its cause."""
    for fault in result.faults:
        if fault.stack and not fault.stack.startswith("Traceback"):
            return _shorten_stack(fault.stack)
    return None


def _shorten_stack(stack: str) -> str:
    if len(stack) <= _LONGEST_STACK:
        return stack
    stack = redact.text(stack)  # a secret that is cut in two may no longer be recognised
    half = _LONGEST_STACK // 2
    return f"{stack[:half]}\n[cut]\n{stack[-half:]}"
