"""Makes failures of what the timing has shown: a slowdown, or a test that fails when its workload is repeated."""

from collections.abc import Sequence
from dataclasses import replace

from ci_tool.base.categories import SLOWDOWN
from ci_tool.report.model import Measurement
from ci_tool.report.speed import duration, percent
from ci_tool.run.attribution import Attribution
from ci_tool.run.execution.results import Fault
from ci_tool.run.experiments.baseline import BaselineFacts
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.experiments.sameness import difference
from ci_tool.run.speed.turns import Turn
from ci_tool.run.test_id import function_of
from ci_tool.run.waiving import IsWaived
from ci_tool.triage.finding import Finding


def of_a_slowdown(
    test: JobTest, measurement: Measurement, baseline: BaselineFacts, *, is_caused_by_packages: bool
) -> Fault:
    """Return the fault for a confirmed slowdown. Its cause is the workload, whatever the test's parameters."""
    comparison = measurement.comparison
    assert comparison
    assert measurement.baseline
    version = baseline.wheel.version
    where = "in its kernels" if measurement.quantity == "kernel-time" else "on the host"
    evidence = (
        f"{measurement.name} is {percent(comparison.ratio - 1)} slower {where}: "
        f"{duration(measurement.value)} for a call, against {duration(measurement.baseline)} on {version}"
    )
    function = test.run.name_of(function_of(test.id))
    finding = Finding(
        SLOWDOWN,
        "upstream",
        evidence,
        advice=f"The new wheel is slower. Report it to FlashInfer, and stay on {version} or waive it.",
        key=(SLOWDOWN, function, measurement.name, measurement.quantity),
    )
    note = (
        f"Two rounds of new processes both show it against the baseline {version}. In the second it takes from "
        f"{comparison.low:.2f} to {comparison.high:.2f} times as long, and the threshold is "
        f"{percent(comparison.threshold)}."
    )
    attribution = Attribution("regression", is_new=True, notes=(note,))
    if is_caused_by_packages:
        attribution = replace(attribution, owner="environment", advice=baseline.packages_advice)
        attribution = attribution.with_note("The baseline is as slow once it is given the candidate's packages.")
    return Fault(finding, attribution=attribution, launched_kernels=True, measurement=measurement)


def of_a_failed_turn(turn: Turn) -> list[Fault]:
    """Return the candidate's faults in a turn, without those that the baseline had too."""
    old_faults = turn.baseline.result.faults
    attribution = Attribution(notes=("It passed at first, and failed when it was repeated for timing.",))
    return [
        replace(fault, attribution=attribution)
        for fault in turn.candidate.result.faults
        if all(difference(old.record, fault.record) for old in old_faults)
    ]


def fail(test: JobTest, faults: Sequence[Fault], is_waived: IsWaived) -> None:
    """Add faults to a test's result. No experiment takes them up, since none would time it."""
    name = test.run.name_of(test.id)
    marked = [replace(fault, is_waived=is_waived(name, fault.finding), shows_when_timed=True) for fault in faults]
    if marked:
        test.run.results[test.id] = test.result.with_faults([*test.result.faults, *marked])
