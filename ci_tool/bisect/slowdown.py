"""Reads from a comparison with the good end whether a wheel has a slowdown. No I/O."""

from collections.abc import Sequence

from ci_tool.bisect.answer import Judgement, why_nothing_was_shown
from ci_tool.report.model import Failure, Measurement, Report, SpeedComparison
from ci_tool.report.speed import percent


def answer_by_speed(failure: Failure, tests: Sequence[str], report: Report) -> Judgement:
    """Judge a wheel by the report of a trial on it. `tests` are the public ids of the slowdown's tests.

    A wheel is good only if the slowdown's own workload is known to be within the threshold in each of them.
    """
    assert failure.measurement
    for other in report.failures:
        if other.cause == failure.cause and set(tests).intersection(other.tests):
            return Judgement("bad", describe(other.measurement))

    measurements = _measurements_of(failure.measurement, tests, report)
    for measurement in measurements.values():
        if measurement.comparison and not measurement.rules_out_a_slowdown:
            smallest = percent(measurement.comparison.smallest_change)
            reason = f"could not tell, and only a slowdown of {smallest} would have shown: {describe(measurement)}"
            return Judgement("skip", reason)
    if any(test not in measurements for test in tests):
        reason = f"{failure.measurement.name} was not compared"
        if report.failures or report.error:
            reason += f": {why_nothing_was_shown(report)}"
        return Judgement("skip", reason)
    slowest = max(measurements.values(), key=lambda measurement: _comparison_of(measurement).ratio)
    return Judgement("good", describe(slowest))


def describe(measurement: Measurement | None) -> str:
    """Return the ratio of a measurement that was compared with the good end, with its interval."""
    assert measurement
    comparison = _comparison_of(measurement)
    interval = f"{comparison.low:.2f} to {comparison.high:.2f}"
    return f"{measurement.name} takes {comparison.ratio:.2f} times as long as on the good end ({interval})"


def note_on_small_steps(slowdown: Measurement, good_version: str) -> str:
    """Return the sentences that say what the first bad wheel of a slowdown means."""
    threshold = percent(_comparison_of(slowdown).threshold)
    return (
        f"Each wheel was timed against {good_version}, with a threshold of {threshold}. "
        "A slowdown that builds up in small steps is dated by the wheel that crosses that threshold."
    )


def _measurements_of(slowdown: Measurement, tests: Sequence[str], report: Report) -> dict[str, Measurement]:
    """Return the comparison of the slowdown's workload in each of the tests that has one, by the test's id."""
    return {
        result.id: measurement
        for result in report.tests
        if result.id in tests
        for measurement in result.measurements
        if measurement.comparison and (measurement.name, measurement.quantity) == (slowdown.name, slowdown.quantity)
    }


def _comparison_of(measurement: Measurement) -> SpeedComparison:
    assert measurement.comparison
    return measurement.comparison
