"""Times the workloads of a run on both wheels, and fails the tests of those that have become slower."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ci_tool.base.errors import CannotTest, CiToolError, UsageError, to_user_error
from ci_tool.base.levels import Level
from ci_tool.base.text import plural
from ci_tool.report.model import Measurement
from ci_tool.run.execution.results import JobRun
from ci_tool.run.experiments.baseline import Baseline, BaselineFacts, BaselineSource, NoBaseline, UnusableBaseline
from ci_tool.run.experiments.job_tests import JobTest, group_by_run
from ci_tool.run.request import SpeedOptions
from ci_tool.run.runner import Runner
from ci_tool.run.speed import faults
from ci_tool.run.speed.judgement import after_a_fresh_round
from ci_tool.run.speed.rounds import TimingRound, slowdowns_among
from ci_tool.run.speed.turns import Turn, Turns

_PERCENT_ON_A_GPU = 5
_PERCENT_ON_THE_HOST = 10
_NOT_COMPARED = "speed was not compared"
_SAME_WHEEL = "the baseline is the very wheel under test"


class NoWorkload(CannotTest):
    """None of the tests that ran has anything to time."""


def threshold_at(level: Level, options: SpeedOptions) -> float:
    """Return by which share a workload may be slower."""
    default = _PERCENT_ON_A_GPU if level.on_gpu else _PERCENT_ON_THE_HOST
    return (options.speed_threshold or default) / 100


def require_a_baseline(source: BaselineSource) -> None:
    """Raise a UsageError if the run has no wheel to compare with."""
    try:
        source.check_that_there_is_one()
    except NoBaseline as error:
        raise UsageError(f"--compare-speed needs a baseline: {error.message}", error.hint) from None


def tests_with_workloads(runs: Sequence[JobRun]) -> list[JobTest]:
    """Return the tests that have something to time, and have not failed."""
    return [
        JobTest(run, test)
        for run in runs
        for test in run.with_outcome("passed", "needs-gpu")
        if test in run.with_workloads
    ]


def compare_speed(
    runs: Sequence[JobRun], runner: Runner, source: BaselineSource, *, on_baseline: Callable[[BaselineFacts], None]
) -> CannotTest | None:
    """Add their measurements to the tests that have workloads. If no time could be compared, return why."""
    _warn_of_untimed_tests(runs)
    tests = tests_with_workloads(runs)
    if not tests:
        hint = "Choose a built-in suite that has one, or use the fixture `timed` or pytest-benchmark in your tests."
        return NoWorkload(f"{_NOT_COMPARED}: no test with a workload has run to its end", hint)
    baseline = source.prepare()
    if isinstance(baseline, UnusableBaseline):
        return _without_a_baseline(baseline)
    candidate = source.candidate.wheel
    if candidate and candidate.sha256 and candidate.sha256 == baseline.facts.wheel.sha256:
        if not source.context.request.speed.is_required:  # its result would close the issue of a slowdown
            return CannotTest(f"{_NOT_COMPARED}: {_SAME_WHEEL}", "Name another with --baseline.")
        tests[0].run.warnings.append(f"The times show only the machine's noise, since {_SAME_WHEEL}.")
    on_baseline(baseline.facts)
    threshold = threshold_at(source.context.level, source.context.request.speed)
    try:
        _Comparison(runner, source, baseline, threshold).run(tests)
    except (CiToolError, OSError) as raised:
        error = to_user_error(raised)
        return CannotTest(f"{_NOT_COMPARED}: {error.message}", error.hint)
    if any(measurement.comparison for test in tests for measurement in test.result.measurements):
        return None
    version = baseline.facts.wheel.version
    return CannotTest(f"{_NOT_COMPARED}: no workload ran on both this wheel and {version}", "See the warnings.")


def _warn_of_untimed_tests(runs: Sequence[JobRun]) -> None:
    """A run can pass without the times of a test that is waived, expected to fail, or let through by the gate."""
    reasons = {
        JobTest(run, test): f"ended as {run.results[test].outcome}, so it was not timed."
        for run in runs
        for test in run.with_outcome("failed", "waived", "skipped")
        if test in run.with_workloads
    }
    _warn_of_missing_times(reasons)


def _warn_of_missing_times(reasons: Mapping[JobTest, str]) -> None:
    """Add a warning to each job that has any of these tests. A reason is the end of a sentence about its test."""
    for run, tests in group_by_run(list(reasons)).items():
        run.warnings.append(
            f"The speed of {plural(len(tests), 'test')} of stage {run.job.name} was not compared. "
            f"{run.name_of(tests[0].id)} {reasons[tests[0]]}"
        )


def _without_a_baseline(baseline: UnusableBaseline) -> CannotTest:
    error = to_user_error(baseline.error)
    if isinstance(error, NoBaseline):
        return CannotTest(f"{_NOT_COMPARED}: {error.message}", error.hint)
    return CannotTest(
        f"{_NOT_COMPARED}, since the baseline cannot run: {error.message}", "Name another with --baseline."
    )


@dataclass(frozen=True)
class _Comparison:
    """The rounds of one candidate against its baseline."""

    runner: Runner
    source: BaselineSource
    baseline: Baseline
    threshold: float

    def run(self, tests: Sequence[JobTest]) -> None:
        """Time all the tests, and then again those that seem slower."""
        first = self._new_round(tests)
        second = first.run_and_confirm(Turns(self.runner, self.baseline.target))
        self._take_up_failed_turns(first)
        self._take_up_failed_turns(second)
        measurements = {test: first.measurements(test) for test in tests}
        for test in second.turns:
            measurements[test] = [_confirmed(each, second.measurements(test)) for each in measurements[test]]

        slower = [test for test in tests if slowdowns_among(measurements[test])]
        with_equal_packages = self._time_with_equal_packages(slower)
        for test in tests:
            test.result.measurements = measurements[test]
            for slowdown in slowdowns_among(measurements[test]):
                self._fail(test, slowdown, with_equal_packages.get(test, []))

    def _new_round(self, tests: Sequence[JobTest]) -> TimingRound:
        return TimingRound(tests, self.threshold, self.source.context.request.policy.retries)

    def _time_with_equal_packages(self, tests: Sequence[JobTest]) -> dict[JobTest, list[Measurement]]:
        """Time the candidate against the baseline's code on the candidate's packages, if those differ."""
        if not tests or self.source.context.request.policy.is_trial:  # a bisection does not ask for the owner
            return {}
        try:
            target = self.source.with_the_candidates_packages(self.baseline)
            if target is None:
                return {}
            round_ = self._new_round(tests)
            round_.run(Turns(self.runner, target))
        except (CiToolError, OSError):
            return {}  # the old code does not run on those packages, so nothing shows that they are at fault
        return {test: round_.measurements(test) for test in tests}

    def _fail(self, test: JobTest, slowdown: Measurement, with_equal_packages: Sequence[Measurement]) -> None:
        counterpart = _counterpart(slowdown, with_equal_packages)
        is_gone = bool(counterpart and counterpart.rules_out_a_slowdown)
        fault = faults.of_a_slowdown(test, slowdown, self.baseline.facts, is_caused_by_packages=is_gone)
        faults.fail(test, [fault], self.runner.processes.is_waived)

    def _take_up_failed_turns(self, round_: TimingRound) -> None:
        """Fail the tests that failed on the candidate, and warn of those that gave no times for another reason."""
        reasons = {}
        for test, turns in round_.turns.items():
            new_faults = faults.of_a_failed_turn(turns[-1])
            faults.fail(test, new_faults, self.runner.processes.is_waived)
            reason = _why_not_compared(turns[-1], self.baseline.facts.wheel.version)
            if reason and not new_faults:
                reasons[test] = reason
        _warn_of_missing_times(reasons)


def _why_not_compared(turn: Turn, version: str) -> str | None:
    """Return the end of a sentence about a test that has a workload without times on both wheels, or else None."""
    for timing, wheel in ((turn.candidate, "this wheel"), (turn.baseline, f"the baseline {version}")):
        if not timing.values:
            return f"gave no time on {wheel}: {timing.result.detail or f'it ended as {timing.result.outcome}'}"
    new_names = [name for name, _ in turn.candidate.values.keys() - turn.baseline.values.keys()]
    if new_names:
        return f"has no workload {min(new_names)!r} on the baseline {version}."
    return None


def _counterpart(measurement: Measurement, others: Sequence[Measurement]) -> Measurement | None:
    """Return the measurement of the same thing in another round."""
    key = (measurement.name, measurement.quantity)
    return next((other for other in others if (other.name, other.quantity) == key), None)


def _confirmed(first: Measurement, second_round: Sequence[Measurement]) -> Measurement:
    """Return a measurement as it stands after the second round, which can only bear out or undo a slowdown."""
    if not first.comparison or first.result != "slowdown":
        return first
    second = _counterpart(first, second_round)
    if not second or not second.comparison:
        return first.model_copy(update={"comparison": after_a_fresh_round(first.comparison, None)})
    return second.model_copy(update={"comparison": after_a_fresh_round(first.comparison, second.comparison)})
