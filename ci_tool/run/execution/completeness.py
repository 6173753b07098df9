"""Decides whether a job has tested the wheel at all. One that has not must never pass."""

from collections import Counter

from ci_tool.base.errors import CannotTest
from ci_tool.run.execution import acceptance
from ci_tool.run.execution.results import JobRun, Result
from ci_tool.run.test_id import KERNEL_DUTY, TestFile, function_of
from ci_tool.triage.engine import read_log

_HINT_FOR_A_MISSED_WHEEL = (
    "Start `python` from PATH, in no other environment, and keep its variables. If the stage rightly does "
    "without FlashInfer, give --flashinfer-optional, or `flashinfer_optional: true` in its workflow."
)


def incomplete_reason(run: JobRun) -> CannotTest | None:
    """Return why a job cannot pass even if none of its failures counts, or None if it can."""
    name = run.job.name
    read_the_log = f"Read {run.log}."
    tests = [result for test, result in run.results.items() if run.is_listed(test)]
    counts = Counter(result.outcome for result in tests)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    failed = run.with_outcome("failed", "waived")
    # A file that fails on import has run none of its tests.
    has_a_failed_test = any(run.is_listed(test) and not isinstance(test, TestFile) for test in failed)
    has_a_pass = counts["passed"] > 0 or acceptance.is_wholly_accepted(run)
    has_run_a_test = has_a_pass or has_a_failed_test
    has_unexplained_status = run.has_unexplained_status and not acceptance.is_an_accepted_command(run)

    # Several of these can hold at once. The one that tells the user most comes first.
    if run.abort_reason:
        message = f"{run.abort_reason.message}: {outcomes or 'no test ended'}"
        return CannotTest(message, f"{read_the_log} {run.abort_reason.hint}")
    lost_ground = acceptance.lost_ground(run)
    if lost_ground:
        return lost_ground
    if counts["needs-gpu"] and (has_unexplained_status or not has_run_a_test or _has_a_blind_spot(run)):
        limit = run.results[run.with_outcome("needs-gpu")[-1]].detail
        return CannotTest(f"stage {name} needs a GPU ({outcomes}): {limit}", acceptance.hint_for_a_limit(run))
    if run.collection and not run.results:
        return CannotTest(f"no test ran in stage {name}: it has more shards than tests", "Use fewer shards.")
    if not has_run_a_test:
        return CannotTest(f"no test ran in stage {name}: {_why_no_test_ran(run, tests, outcomes)}", read_the_log)
    if counts["not-run"] or has_unexplained_status:
        return CannotTest(f"stage {name} did not end cleanly: {outcomes}, exit status {run.exit_status}", read_the_log)
    # If the duty has a result, that is a failure of its own, which a waiver may cover.
    if run.job.requires_kernels and not run.kernel_launches and KERNEL_DUTY not in run.results:
        return CannotTest(f"stage {name} launched no kernel", read_the_log)
    if run.missed_the_wheel:
        return CannotTest(f"stage {name} never imported the FlashInfer under test", _HINT_FOR_A_MISSED_WHEEL)
    if not has_a_pass and not _failures_reached_flashinfer(run):
        detail = run.results[failed[0]].detail
        return CannotTest(f"no test passed in stage {name}, and none got as far as FlashInfer: {detail}", read_the_log)
    return None


def _why_no_test_ran(run: JobRun, tests: list[Result], outcomes: str) -> str:
    if not tests:
        pytests_errors = (line.strip() for line in read_log(run.log) if line.startswith("ERROR: "))
        return next(pytests_errors, "none was collected")
    if tests[0].detail:
        return f"{outcomes} ({tests[0].detail})"
    return outcomes


def _has_a_blind_spot(run: JobRun) -> bool:
    """Whether a built-in suite has a test function that none of its cases could check, since all need a GPU."""
    if run.job.kind != "built-in":
        return False
    if run.level.emulates:  # there, even one such case is too many: all are meant to run
        return True
    judged_functions = set(map(function_of, run.with_outcome("passed", "failed", "waived")))
    return any(function_of(test) not in judged_functions for test in run.with_outcome("needs-gpu"))


def _failures_reached_flashinfer(run: JobRun) -> bool:
    """Whether a job in which every test failed has tried the wheel. A waiver is the user's word that it has."""
    faults = [fault for result in run.results.values() for fault in result.faults]
    has_evidence = any(fault.is_waived or fault.involves_flashinfer for fault in faults)
    has_passed_a_rerun = any("passed" in result.reruns for result in run.results.values())
    return has_evidence or has_passed_a_rerun or run.kernel_launches > 0
