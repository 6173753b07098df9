"""Runs the bad end of a bisection until it shows a failure to look for."""

import dataclasses
from dataclasses import dataclass

from ci_tool.base.arches import can_imitate
from ci_tool.base.categories import SLOWDOWN
from ci_tool.base.compilers import find_compiler
from ci_tool.base.errors import CannotTest, ExitCode, UsageError
from ci_tool.base.levels import EMULATE
from ci_tool.base.progress import Progress
from ci_tool.bisect.search import Answer
from ci_tool.bisect.timeline import Point
from ci_tool.report.finalize import run_and_report
from ci_tool.report.model import BisectStep, Failure, Report, level_named
from ci_tool.report.output import Output
from ci_tool.run import pipeline
from ci_tool.run.context import requested_arch
from ci_tool.run.experiments import unproven
from ci_tool.run.request import RunRequest

_TRIES = 3  # at each level, since the failure may be flaky


@dataclass(frozen=True)
class FailingRun:
    """A run of the bad end that has failures."""

    request: RunRequest
    report: Report


def run_until_it_fails(
    bad: Point,
    request: RunRequest,
    *,
    good: Point | None,
    output: Output,
    progress: Progress,
    steps: list[BisectStep],
) -> FailingRun:
    """Run the bad end, and add its steps to `steps`. Raise if it cannot be tested, or never fails.

    With no level named and no GPU, tests that show nothing at the host level get another chance on the emulator.
    """
    request = dataclasses.replace(request, wheel=bad.wheel, policy=request.policy.without_baseline())
    if good and request.speed.compare_speed:
        request = _against(good, request)
    report = _try_a_few_times(bad, request, output, progress, steps)
    if good and not request.policy.good_end and not report.failures and unproven.has_set_aside(report):
        progress.say("bisect", f"{bad.version} passes so far, so its unproven cases are compared with the good end")
        report = _try_a_few_times(bad, _against(good, request), output, progress, steps, tries=1)
    if _emulator_may_show_more(request, report):
        progress.say("bisect", f"{bad.version} shows no failure at level host, so the emulator runs its kernels")
        request = request.at_level(EMULATE.name)
        report = _try_a_few_times(bad, request, output, progress, steps)

    step = steps[-1]
    if report.error:
        kind = UsageError if report.exit_code == ExitCode.USAGE else CannotTest
        raise kind(f"the bad end {bad.version} cannot be tested: {report.error.message}", report.error.hint)
    if step.result == "good":
        hint = "Name the failing tests with --suite, and the level that shows the failure with --level."
        if not level_named(step.level).computes:
            hint += " Wrong numbers and bad addresses show at emulate, which needs a C++ compiler, and at gpu."
        if not good and unproven.has_set_aside(report):
            hint += " The failure of an unproven case shows only against a --good end."
        if request.speed.compare_speed:
            hint += " Its report has the ratios of its times, and --speed-threshold says which count."
        times = sum(earlier.runs for earlier in steps if earlier.level == step.level)
        raise UsageError(f"the bad end {bad.version} passed {times} times at level {step.level}", hint)
    if step.runs > 1:
        failures = [_as_flaky(failure, step.runs) for failure in report.failures]
        report = output.finish(report.model_copy(update={"failures": failures}))
    return FailingRun(request, report)


def choose_failure(report: Report, wanted: str | None) -> Failure:
    """Return the bad end's cause with this id or category. With none, return a slowdown, or else the first cause."""
    assert report.candidate
    failures = [failure for failure in report.failures if failure.owner != "infrastructure"]
    # If the good end was the baseline, it is known to have some of them too, and a search for those would fail.
    failures.sort(key=lambda failure: (failure.category != SLOWDOWN, failure.comparison == "pre-existing"))
    for failure in failures:
        if wanted in (None, *failure.ids, *(part.category for part in failure.each_part)):
            return failure
    causes = ", ".join(f"{failure.category} ({failure.cause})" for failure in failures)
    raise UsageError(f"the bad end {report.candidate.version} has no cause {wanted!r}", f"Its causes are {causes}.")


def part_to_follow(entry: Failure) -> Failure:
    """Return the one way in which a search looks for a cause: upstream's, if the baseline was seen to be free of it."""
    part = min(entry.each_part, key=lambda part: part.comparison != entry.comparison)
    return part.model_copy(update={"comparison": entry.comparison})


def _against(good: Point, request: RunRequest) -> RunRequest:
    return dataclasses.replace(request, policy=request.policy.against(good.wheel))


def _as_flaky(failure: Failure, run: int) -> Failure:
    if failure.measurement:  # two rounds have shown this slowdown, and an earlier run only could not tell
        return failure
    note = f"It showed only in run {run} of the same tests."
    return failure.model_copy(update={"comparison": "flaky", "comparison_note": note})


def _try_a_few_times(
    bad: Point, request: RunRequest, output: Output, progress: Progress, steps: list[BisectStep], *, tries: int = _TRIES
) -> Report:
    """Run the bad end until it fails, cannot be tested, or has passed every try. Return the last report."""
    # The step is listed from the start, so that an interrupted bisection shows where it was.
    step = BisectStep(version=bad.version, result="skip", folder=".")
    steps.append(step)
    while True:
        report = run_and_report(output, lambda: pipeline.run(request, output, progress))
        step = BisectStep(
            version=bad.version,
            result=_answer_of(report),
            level=report.level,
            numbers_checked=report.numbers_checked,
            runs=step.runs + 1,
            seconds=step.seconds + sum(phase.seconds for phase in report.steps),
            folder=".",
        )
        steps[-1] = step
        if step.result != "good" or step.runs == tries:
            return report


def _answer_of(report: Report) -> Answer:
    if report.error:
        return "skip"
    if report.failures:
        return "bad"
    return "good"


def _emulator_may_show_more(request: RunRequest, report: Report) -> bool:
    """Whether `auto` gave a run that only recorded its kernels and found nothing, and the emulator could run them."""
    if request.tests.level != "auto" or report.failures:
        return False
    if level_named(report.level).computes or not report.kernel_launches:
        return False
    if report.error and not report.counts["needs-gpu"]:  # no other reason for an error goes away on the emulator
        return False
    return can_imitate(EMULATE, requested_arch(request)) and find_compiler() is not None
