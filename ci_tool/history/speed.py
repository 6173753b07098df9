"""Follows the ratio of each workload from night to night. Times are dropped: those of two nights do not compare."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ci_tool.agent.protocol import Quantity
from ci_tool.history.jobs import JobIndex
from ci_tool.history.model import NightRatio, RunInfo, WorkloadHistory
from ci_tool.history.places import TestPlace
from ci_tool.history.wheel_order import Channel
from ci_tool.report.model import Report
from ci_tool.report.speed import RESULT_WORDS


class Workload(NamedTuple):
    """What has to be equal for two ratios to be of one series."""

    channel: Channel
    place: TestPlace
    is_place_known: bool  # false if merged runs had a job of that name in several places
    test: str
    name: str
    quantity: Quantity


class Ratios:
    """The ratios of one run. A year of them is kept, so the runs share their keys."""

    def __init__(self, report: Report, run: RunInfo, known: dict[Workload, Workload]) -> None:
        self._workloads: list[Workload] = []
        self._ratios: list[NightRatio] = []
        if not any(test.measurements for test in report.tests):
            return
        for workload, ratio in _ratios_in(report, run):
            self._workloads.append(known.setdefault(workload, workload))
            self._ratios.append(ratio)

    def __iter__(self) -> Iterator[tuple[Workload, NightRatio]]:
        return zip(self._workloads, self._ratios, strict=True)


def _ratios_in(report: Report, run: RunInfo) -> Iterator[tuple[Workload, NightRatio]]:
    jobs = JobIndex(report)
    for test in report.tests:
        for measurement in test.measurements:
            comparison = measurement.comparison
            if not comparison:
                continue
            place, *other_places = jobs.places_of(test.stage)
            if other_places:
                place = TestPlace(stage=test.stage)
            workload = Workload(run.channel, place, not other_places, test.id, measurement.name, measurement.quantity)
            baseline = sys.intern(report.baseline_of(measurement))
            figures = comparison.model_dump(exclude={"processes"})
            yield workload, NightRatio(night=run.night, wheel=run.wheel, baseline=baseline, **figures)


def follow_workloads(runs: Iterable[Ratios]) -> list[WorkloadHistory]:
    """Return a series for each workload of the runs, which come oldest first.

    Those that were timed last come first, and among them those with the most urgent result.
    """
    series = defaultdict(list)
    for ratios in runs:
        for workload, ratio in ratios:
            series[workload].append(ratio)
    histories = [_to_history(workload, ratios) for workload, ratios in series.items()]
    urgency = list(RESULT_WORDS).index
    return sorted(histories, key=lambda each: (-each.nights[-1].night.toordinal(), urgency(each.nights[-1].result)))


def _to_history(workload: Workload, ratios: list[NightRatio]) -> WorkloadHistory:
    place = workload.place
    return WorkloadHistory(
        channel=workload.channel,
        stage=place.stage,
        level=place.level.name if workload.is_place_known else None,
        arch=place.arch,
        gpu=place.gpu,
        test=workload.test,
        name=workload.name,
        quantity=workload.quantity,
        nights=ratios,
    )
