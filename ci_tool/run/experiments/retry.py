"""Gives a fault of the machine or the network a few more chances."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from ci_tool.base.errors import SetupFailure
from ci_tool.base.text import plural
from ci_tool.run.execution.attempt import Attempt
from ci_tool.run.execution.results import JobRun
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.prepare import PreparedTarget
from ci_tool.run.runner import Runner
from ci_tool.run.test_id import PROCESS, TestId
from ci_tool.triage.finding import Finding

_LONGEST_PAUSE = 30  # seconds


def retry_import(
    prepare: Callable[[], PreparedTarget],
    retries: int,
    warn: Callable[[str], None],
    *,
    sleep: Callable[[float], None] = time.sleep,
) -> PreparedTarget:
    """Call `prepare`, and again up to `retries` times while it fails through the infrastructure."""
    for number in range(1, retries + 1):
        try:
            return prepare()
        except SetupFailure as error:
            if error.owner != "infrastructure":
                raise
            warn(f"Retry {number} of the import followed {error.category}: {error.message}")
            sleep(_pause_before(number))
    return prepare()


def retry(run: JobRun, runner: Runner, retries: int, *, sleep: Callable[[float], None] = time.sleep) -> None:
    """Try again what failed only through the infrastructure. A warning tells of each fault that this cured."""
    for number in range(1, retries + 1):
        findings = {
            test: result.unwaived[0].finding for test, result in run.results.items() if result.is_the_machines_fault
        }
        if not findings:
            return
        sleep(_pause_before(number))
        retry_run = runner.run_attempt(run.job, _attempt_for(run, findings))
        cured = take_over(run, retry_run, list(findings), number)
        _warn_of_cures(run, [findings[test] for test in cured], number)


def take_over(run: JobRun, retry_run: JobRun, retried: Sequence[TestId], number: int) -> list[TestId]:
    """Bring the results of the retry with this number into the job's own run. Return the tests that it has cured."""
    cured = [test for test in retried if _is_cured(JobTest(run, test), retry_run)]
    # A cured file or process has no result in the retry, so its failure would otherwise stay.
    for test in cured:
        del run.results[test]

    retried_tests = set(retried)
    for test, result in retry_run.results.items():
        if test not in run.results:  # it is new, or it was cured
            is_taken = True
        elif test in retried_tests:  # and it was not cured
            is_taken = result.outcome == "failed"
        else:  # a retry of the whole process must not undo another test's failure
            is_taken = result.outcome != "not-run" and not run.faults_of(test)
        if is_taken:
            was_retried = test in retried_tests or PROCESS in retried_tests
            result.retries = number if was_retried else 0
            run.results[test] = result
    _take_over_facts(run, retry_run)
    return cured


def _pause_before(number: int) -> float:
    """Return the seconds to wait before the retry with this number, which double each time."""
    return min(1 << (number - 1), _LONGEST_PAUSE)


def _attempt_for(run: JobRun, findings: dict[TestId, Finding]) -> Attempt:
    variables = {}
    if any(finding.category == "host-oom" for finding in findings.values()):
        variables["MAX_JOBS"] = "1"  # a build's memory grows with its parallel jobs
    if run.job.is_script:  # the fault may have kept it from steps whose tests are not known yet
        return Attempt("retry", variables=variables)
    if run.abort_reason:  # only a clean end of the whole job can take its place
        return Attempt("retry", variables=variables)
    return Attempt("retry", only=[*findings, *run.with_outcome("not-run")], variables=variables)


def _is_cured(test: JobTest, retry_run: JobRun) -> bool:
    """It has to run this time. A skip, or a script that stops at an earlier step, shows nothing."""
    result = test.result_in(retry_run)
    if test.id == PROCESS and PROCESS not in retry_run.results and result.faults:
        return retry_run.steps >= test.run.steps  # it got as far as its tests, whose failures count in its place
    return result.outcome in ("passed", "needs-gpu", "waived")


def _take_over_facts(run: JobRun, retry_run: JobRun) -> None:
    run.exit_status = retry_run.exit_status
    run.abort_reason = retry_run.abort_reason
    run.kernel_launches += retry_run.kernel_launches
    run.modules |= retry_run.modules
    run.unproven |= retry_run.unproven
    run.with_workloads |= retry_run.with_workloads
    run.agent_reached |= retry_run.agent_reached
    run.flashinfer_imported |= retry_run.flashinfer_imported
    run.may_hide_a_status |= retry_run.may_hide_a_status
    run.steps = max(run.steps, retry_run.steps)


def _warn_of_cures(run: JobRun, cured: Sequence[Finding], number: int) -> None:
    by_cause: dict[object, list[Finding]] = defaultdict(list)
    for finding in cured:
        by_cause[finding.cause].append(finding)
    for findings in by_cause.values():
        tests = plural(len(findings), "test")
        last = findings[-1]
        run.warnings.append(f"Retry {number} got {tests} of stage {run.job.name} past {last.category}: {last.evidence}")
