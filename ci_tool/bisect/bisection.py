"""Goes from a failure to the first wheel that has it, and says what changed there."""

import dataclasses
from collections.abc import Callable

from ci_tool.base.errors import CannotTest, CiToolError, UsageError, to_user_error
from ci_tool.base.progress import Progress
from ci_tool.bisect import slowdown
from ci_tool.bisect.bad_end import choose_failure, part_to_follow, run_until_it_fails
from ci_tool.bisect.cause_id import id_at_the_bad_end
from ci_tool.bisect.search import find_edge
from ci_tool.bisect.timeline import Point, end_of, find_end, timeline
from ci_tool.bisect.trials import Trials
from ci_tool.envs.lookup import open_wheels
from ci_tool.history.migration import ids_in
from ci_tool.report.model import Bisection, BisectStep, Failure, Report
from ci_tool.report.output import Output
from ci_tool.run import pipeline
from ci_tool.run.experiments.changes import WheelAndPackages, changes_between
from ci_tool.run.request import DEFAULT_REPEATS, RunRequest

_MOST_REGRESSIONS = 3  # that `run --bisect` follows


class Bisector:
    """One bisection. `result` tells how far it has come, also after an error."""

    def __init__(self, output: Output, progress: Progress) -> None:
        self._output = output
        self._progress = progress
        self._learned = Bisection()  # all but the steps
        self._bad_end_steps: list[BisectStep] = []
        self._trials: Trials | None = None

    def result(self) -> Bisection:
        """Return what has been found so far, with every wheel that was tested."""
        steps = list(self._bad_end_steps)
        if self._trials:
            steps += self._trials.steps
        return self._learned.model_copy(update={"steps": steps})

    def between(self, good_spec: str | None, request: RunRequest, *, cause: str | None, repeats: int) -> None:
        """Do what `ci-tool bisect` asks. The request names the bad end, whose report goes into the output folder."""
        output, progress = self._output, self._progress
        if request.speed.compare_speed and not good_spec:
            raise UsageError(
                "--compare-speed needs --good: a wheel is slow only beside another, so each is timed against that end",
                "Name a wheel that was fast enough with --good.",
            )
        bad = find_end(request.wheel, progress)
        good = None
        if good_spec:
            good = find_end(dataclasses.replace(request.wheel, flashinfer=good_spec, spec_option="--good"), progress)
        points = self._list_wheels(good, bad)

        steps = self._bad_end_steps
        failing = run_until_it_fails(bad, request, good=good, output=output, progress=progress, steps=steps)
        report = failing.report
        if cause:
            cause = id_at_the_bad_end(cause, report, good=good, bad=bad, progress=progress)
        entry = choose_failure(report, cause)
        failure = part_to_follow(entry)
        _check_can_be_followed(failure)
        output.follow(lambda: _with_bisection(report, entry, self.result()))

        trials = Trials(
            failure,
            seen_in=report,
            request=failing.request,
            good=good,
            output=output,
            progress=progress,
            repeats=repeats,
        )
        trials.wheels[bad.version] = WheelAndPackages.candidate_in(report)
        self._trials = trials
        trials.lower_level(bad)
        if good and failure.measurement:  # the good end was the baseline, and is not timed against itself
            trials.wheels[good.version] = WheelAndPackages.baseline_in(report)
            steps[-1] = steps[-1].model_copy(update={"reason": slowdown.describe(failure.measurement)})
        elif good:
            _check_is_good(good, trials)
        self._search(points, trials, first_is_good=good is not None)

    def from_the_baseline(self, failure: Failure, report: Report, request: RunRequest) -> None:
        """Bisect a regression of a run, which has already shown that its baseline is good and its candidate bad."""
        assert report.candidate
        assert report.baseline
        bad = end_of(report.candidate, request.wheel.flashinfer, request.wheel)
        baseline = end_of(report.baseline, request.policy.baseline, request.wheel)
        good = find_end(baseline.wheel, self._progress)  # a nightly's baseline is a release, maybe on another index
        points = self._list_wheels(good, bad)

        trials = Trials(
            failure,
            seen_in=report,
            request=request,
            good=good,
            output=self._output,
            progress=self._progress,
            repeats=DEFAULT_REPEATS,
        )
        trials.wheels[good.version] = WheelAndPackages.baseline_in(report)
        trials.wheels[bad.version] = WheelAndPackages.candidate_in(report)
        self._trials = trials
        if len(points) > 2:  # with no wheel between the ends, nothing will be tested
            trials.lower_level(bad)
        self._search(points, trials, first_is_good=True)

    def _list_wheels(self, good: Point | None, bad: Point) -> list[Point]:
        wheels = timeline(good, bad, self._progress)
        self._learn(notes=wheels.notes)
        return wheels.points

    def _search(self, points: list[Point], trials: Trials, *, first_is_good: bool) -> None:
        """Find the last good wheel and the first bad one, and what differs between them."""
        failure = trials.failure
        self._learn(cause=failure.cause, category=failure.category, evidence=failure.evidence, wheels=len(points))
        if failure.measurement:
            note = slowdown.note_on_small_steps(failure.measurement, points[0].version)
            self._learn(notes=[*self._learned.notes, note])
        known_good = 0 if first_is_good else None

        def search_at_this_level() -> tuple[int | None, int]:
            self._learn(level=trials.level.name, arch=trials.arch_at(trials.level))
            return find_edge(known_good, len(points) - 1, lambda position: trials.judge(points[position]).result)

        good, bad = search_at_this_level()
        # If every wheel fails on the emulator, a real card may still tell them apart.
        if good is None and trials.leave_the_emulator():
            good, bad = search_at_this_level()
        if good is None:
            raise CannotTest(
                f"no good wheel was found: {points[bad].version} is the oldest that could be judged, and it fails too",
                "The fault may not be FlashInfer's.",
            )
        last_good, first_bad = points[good], points[bad]
        self._learn(
            last_good=last_good.version,
            first_bad=first_bad.version,
            untested=[point.version for point in points[good + 1 : bad]],
            changes=changes_between(trials.wheels[last_good.version], trials.wheels[first_bad.version]),
        )
        self._compare_apis(last_good, first_bad, failure)

    def _compare_apis(self, last_good: Point, first_bad: Point, failure: Failure) -> None:
        """List the API changes between the two wheels that the failure's text mentions."""
        from ci_tool.impact.compare.related_changes import changes_mentioned_in  # which a run that passes need not load

        text = f"{failure.stack or ''}\n{failure.evidence}"
        try:
            with open_wheels(self._progress) as fetch:
                changes = changes_mentioned_in(fetch(last_good.wheel).path, fetch(first_bad.wheel).path, text)
        except (CiToolError, OSError) as error:
            note = f"The two wheels' APIs were not compared: {to_user_error(error).message}"
            self._learn(notes=[*self._learned.notes, note])
        else:
            self._learn(api_changes=changes)

    def _learn(self, **fields: object) -> None:
        """Set these fields of the `Bisection`."""
        self._learned = self._learned.model_copy(update=fields)


def run_and_bisect(
    request: RunRequest,
    output: Output,
    progress: Progress,
    *,
    header: Report | None = None,
    bisected_elsewhere: Callable[[], set[str]] = set,
) -> Report:
    """Do a run. If it has --bisect, then bisect each regression whose first bad wheel is not known yet.

    `bisected_elsewhere` returns the ids of the causes that the other shards of a workflow have bisected by now.
    """
    report = pipeline.run(request, output, progress, header=header)
    regressions = [failure for failure in report.failures if failure.comparison == "regression"]
    if not request.policy.bisect or not regressions:
        return report
    known = ids_in(report, request.shard.bisected if request.shard else ()) | bisected_elsewhere()
    to_bisect: dict[str, Failure] = {}
    for failure in regressions:
        if known.isdisjoint(failure.ids):
            to_bisect.setdefault(failure.cause, failure)
    for failure in list(to_bisect.values())[:_MOST_REGRESSIONS]:
        output.finish(report)  # a bisection is long, and the verdict does not depend on it
        bisector = Bisector(output, progress)
        try:
            bisector.from_the_baseline(part_to_follow(failure), report, request)
        except (CiToolError, OSError) as error:
            warning = f"{failure.category} was not bisected: {to_user_error(error).message}"
            report = report.model_copy(update={"warnings": [*report.warnings, warning]})
        else:
            report = _with_bisection(report, failure, bisector.result())
    return report


def _check_can_be_followed(failure: Failure) -> None:
    """Refuse a failure that comes only from timing and is no slowdown. Trials repeat no call, so all would pass."""
    if failure.shows_when_timed and not failure.measurement:
        raise CannotTest(
            f"the {failure.category} ({failure.cause}) shows only when its workload is repeated for timing",
            "Bisect a test that repeats the call itself, or choose another failure with --cause.",
        )


def _check_is_good(good: Point, trials: Trials) -> None:
    step = trials.judge(good)
    if step.result == "bad":
        raise UsageError(f"the good end {good.version} has this failure too", "Go further back, or drop --good.")
    if step.result == "skip":
        raise CannotTest(f"the good end {good.version} cannot be judged: {step.reason}", "Name another with --good.")


def _with_bisection(report: Report, bisected: Failure, bisection: Bisection) -> Report:
    """Return the report with a bisection attached to one of its failures."""
    failures = []
    for failure in report.failures:
        if failure is bisected:
            failures.append(failure.model_copy(update={"bisection": bisection}))
        else:
            failures.append(failure)
    return report.model_copy(update={"failures": failures})
