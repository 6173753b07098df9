"""Words the results of --compare-speed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ci_tool.agent.protocol import Quantity
from ci_tool.base.levels import LevelName
from ci_tool.base.text import in_a_list, plural, shorten
from ci_tool.report.model import Failure, Measurement, Report, SpeedComparison, SpeedResult, level_named

RESULT_WORDS: dict[SpeedResult, str] = {
    "slowdown": "slower",
    "could-not-tell": "could not tell",
    "within-threshold": "within the threshold",
    "faster": "faster",
}  # the most urgent first
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
_MOST_LISTED = 4
_MOST_TOTALS = 4
_LONGEST_NAME = 60
_LONGEST_TEST = 80


@dataclass(frozen=True)
class Measured:
    """A measurement, with what its report says about where it was taken."""

    measurement: Measurement
    test: str
    stage: str  # the workflow's stage; in a plain run, the job
    level: LevelName | None  # None if merged runs had a job of that name at several levels
    baseline: str  # the version

    @property
    def comparison(self) -> SpeedComparison:
        """That of a measurement which is known to have one."""
        assert self.measurement.comparison
        return self.measurement.comparison

    @property
    def what_was_timed(self) -> str:
        """The meaning of its quantity, which has to be a time."""
        return describe_time(self.measurement.quantity, self.level)

    def describe_ratio(self) -> str:
        """Return its ratio with the interval."""
        return describe_ratio(self.comparison.ratio, self.comparison.low, self.comparison.high)

    def describe_blind_spot(self) -> str:
        """Say how large a slowdown it may have missed."""
        return blind_spot(self.comparison.smallest_change)

    def describe_times(self) -> str:
        """Return the time of a call on both wheels, such as "125 µs against 100 µs"."""
        value = duration(self.measurement.value)
        if self.measurement.baseline is None:
            return value
        return f"{value} against {duration(self.measurement.baseline)}"


def measured_in(report: Report) -> list[Measured]:
    """Return all the measurements of a report, in the order of its tests."""
    stage_by_job = {shard.name: shard.stage for shard in report.shards}
    levels_by_job = defaultdict(set)
    for job in report.stages:
        levels_by_job[job.name].add(job.level or report.level)
    level_by_job = {job: levels.pop() for job, levels in levels_by_job.items() if len(levels) == 1}
    return [
        Measured(
            measurement,
            test=test.id,
            stage=stage_by_job.get(test.stage, test.stage),
            level=level_by_job.get(test.stage),
            baseline=report.baseline_of(measurement),
        )
        for test in report.tests
        for measurement in test.measurements
    ]


def slowdowns_of(failure: Failure, report: Report) -> list[Measured]:
    """Return the measurements that show a slowdown, in all its tests and stages. Other failures have none."""
    if not failure.measurement:
        return []
    wanted = (failure.measurement.name, failure.measurement.quantity, "slowdown")
    of_its_tests = measured_in(report.model_copy(update={"tests": failure.failed_among(report.tests)}))
    return [
        each
        for each in of_its_tests
        if (each.measurement.name, each.measurement.quantity, each.measurement.result) == wanted
    ]


def summarise(report: Report) -> list[str]:
    """Return a few lines about the comparison: the totals, and then the workloads that a reader has to know of."""
    measured = measured_in(report)
    times = [each for each in measured if each.measurement.is_a_time]
    counts = [each for each in measured if not each.measurement.is_a_time]
    by_result = defaultdict(list)
    for each in times:
        by_result[each.measurement.result].append(each)

    def listing(title: str, entries: Sequence[Measured], describe: Callable[[Measured], str] | None) -> list[str]:
        texts = []
        for each in entries[:_MOST_LISTED]:
            name = _name_among(each, measured)
            texts.append(f"{name}: {describe(each)}" if describe else name)
        if len(entries) > _MOST_LISTED:
            texts.append(f"and {len(entries) - _MOST_LISTED} more in report.html")
        return [f"{title}: {'; '.join(texts)}"] if entries else []

    slower = sorted(by_result["slowdown"], key=lambda each: -each.comparison.ratio)
    unclear = sorted(by_result["could-not-tell"], key=lambda each: -each.comparison.smallest_change)
    changed_first = sorted(counts, key=lambda each: -_change_of(each.measurement))
    return [
        *_totals([each for each in times if each.measurement.comparison]),
        *listing("slower", slower, Measured.describe_ratio),
        *listing("could not tell, which is no claim of equal speed", unclear, Measured.describe_blind_spot),
        *listing("not compared, for lack of times on the baseline", by_result[None], None),
        *listing("counts, which are not judged", changed_first, lambda each: describe_count(each.measurement)),
    ]


def _name_among(one: Measured, others: Sequence[Measured]) -> str:
    """Return a workload's name, with its test and its stage only where they tell it from others of that name."""
    name = one.measurement.name
    namesakes = [each for each in others if each.measurement.name == name]
    if any(each.stage != one.stage for each in namesakes):
        return workload_name(name, one.test, one.stage)
    if any(each.test != one.test for each in namesakes):
        return workload_name(name, one.test)
    return shorten(name, _LONGEST_NAME)


def _totals(compared: Sequence[Measured]) -> list[str]:
    """Return a line for each baseline, kind of time and threshold, with the number of workloads of each result."""
    groups: dict[tuple[str, str, float], Counter[SpeedResult]] = defaultdict(Counter)
    for each in compared:
        groups[each.baseline, each.what_was_timed, each.comparison.threshold][each.comparison.result] += 1
    lines = [
        f"{plural(results.total(), 'workload')} compared with {baseline}: {describe_results(results)}. "
        f"The threshold is {percent(threshold)}, of the {timed}"
        for (baseline, timed, threshold), results in groups.items()
    ]
    if len(lines) > _MOST_TOTALS:
        return [*lines[:_MOST_TOTALS], f"and {len(lines) - _MOST_TOTALS} more such totals in report.html"]
    return lines


def describe_results(results: Counter[SpeedResult]) -> str:
    """Return, for example, "0 slower, 1 could not tell, 7 within the threshold, 0 faster"."""
    return ", ".join(f"{results[result]} {words}" for result, words in RESULT_WORDS.items())


def describe_time(quantity: Quantity, level: LevelName | None) -> str:
    """Say what a time covers at a level."""
    if quantity == "kernel-time":
        return "time of the kernels on a card, from CUDA events"
    if level is None:
        return "time on the host"
    if level_named(level).on_gpu:
        return "time on the host, with any wait for the card"
    if level_named(level).emulates:
        return "time on the host in FlashInfer's Python layer and C++ plan, without any kernel's time"
    return "time on the host in FlashInfer's Python layer, without any kernel's time"


def workload_name(name: str, test: str, stage: str | None = None) -> str:
    """Return a workload's name with its test, such as "plan (rope/test_speed.py::test_decode, in H100)"."""
    where = shorten(test, _LONGEST_TEST)
    if stage:
        where += f", in {shorten(stage, _LONGEST_NAME)}"
    return f"{shorten(name, _LONGEST_NAME)} ({where})"


def describe_ratio(ratio: float, low: float, high: float) -> str:
    """Return a ratio with its interval, such as "1.25 times as long (1.21 to 1.29)"."""
    return f"{factor(ratio)} times as long ({factor(low)} to {factor(high)})"


def blind_spot(smallest_change: float) -> str:
    """Say how large a slowdown the timings may have missed."""
    return f"the smallest change that it could have seen is {percent(smallest_change)}"


def doubt_about_a_fix(seen_against: str | None, other_baselines: Iterable[str]) -> str:
    """Return the sentences for a slowdown that has ended against another baseline than it began."""
    return (
        f"That is no proof of a fix: the baseline has changed from {seen_against} to "
        f"{in_a_list(sorted(other_baselines))}, which may have the slowdown too."
    )


def describe_count(count: Measurement) -> str:
    """Return a quantity that is no time, such as "instructions 1,200 against 1,000, ratio 1.20"."""
    unit = " bytes" if count.unit == "bytes" else ""
    text = f"{count.quantity.replace('-', ' ')} {count.value:,.0f}{unit}"
    if count.baseline is None:
        return f"{text}, not compared"
    text += f" against {count.baseline:,.0f}"
    if not count.baseline:
        return text
    return f"{text}, ratio {factor(count.value / count.baseline)}"


def _change_of(count: Measurement) -> float:
    """Return by which share of the larger figure a count differs from the baseline's."""
    if count.baseline is None or count.value == count.baseline:
        return 0
    return abs(count.value - count.baseline) / max(abs(count.value), abs(count.baseline))


def factor(ratio: float) -> str:
    """Return a ratio with two decimal places, or with two digits if it is very large or very small."""
    if 0.1 <= ratio < 1000:
        return f"{ratio:.2f}"
    return f"{ratio:.2g}"


def duration(seconds: float) -> str:
    """Return a time with three digits, such as "104 µs"."""
    scale, unit = next((entry for entry in _TIME_UNITS if seconds >= entry[0]), _TIME_UNITS[-1])
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def percent(share: float) -> str:
    """Return a share such as 0.253 as "25%". Below a tenth it keeps a decimal place."""
    if abs(share) < 0.1:
        return f"{round(share * 100, 1):g}%"
    if abs(share) >= 1000:
        return f"{share * 100:.2g}%"
    return f"{share:.0%}"
