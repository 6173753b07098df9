"""Runs one failure's tests on the wheels that the search asks about."""

import dataclasses
import time
from collections.abc import Mapping

from ci_tool.base.errors import CannotTest
from ci_tool.base.levels import LEVELS, Level
from ci_tool.base.machine import inspect_machine
from ci_tool.base.progress import Progress
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.bisect.answer import Judgement, answer, same_cause_in
from ci_tool.bisect.slowdown import answer_by_speed
from ci_tool.bisect.timeline import Point
from ci_tool.envs.user_requirements import without_prebuilt_kernels
from ci_tool.report.finalize import run_and_report
from ci_tool.report.model import BisectStep, Failure, Report
from ci_tool.report.output import Output
from ci_tool.run import default_run, pipeline
from ci_tool.run.context import read_rules_and_waivers
from ci_tool.run.experiments.changes import WheelAndPackages
from ci_tool.run.request import RunRequest

_MOST_TESTS = 20  # of the failure's, that each wheel runs


class Trials:
    """Tests wheels for one failure. Each run gets a folder of its own inside the output folder."""

    def __init__(
        self,
        failure: Failure,
        *,
        seen_in: Report,
        request: RunRequest,
        good: Point | None,
        output: Output,
        progress: Progress,
        repeats: int,
    ) -> None:
        """`seen_in` is the bad end's report. A flaky failure has to stay away `repeats` times from a good wheel."""
        self.failure = failure
        self.steps: list[BisectStep] = []
        # By version. The caller adds the ends that it has tested itself.
        self.wheels: dict[str, WheelAndPackages] = {}
        self._seen_in = seen_in
        self._good = good
        self._output = output
        self._progress = progress
        self._runs_needed = repeats if failure.comparison == "flaky" else 1
        # Of the default run's two rounds, only the one that showed the failure is repeated.
        if failure.is_emulated and default_run.names_nothing(request):
            request = default_run.smoke_request(request)
        self._request = request
        if failure.level:
            self._seen_at = LEVELS[failure.level]
        else:  # a wheel that could not be installed has reached no level
            self._seen_at = inspect_machine().level_for(request.tests.level)
        self.level = self._seen_at  # at which the search runs
        self._tests = failure.tests[:_MOST_TESTS]
        self._only = tests_by_job(failure, self._tests, seen_in)
        # Every wheel gets these versions where it allows them, so that FlashInfer is all that differs.
        self._packages = WheelAndPackages.candidate_in(seen_in).packages
        self._judged: dict[tuple[str, Level], BisectStep] = {}
        # The failure as the bad end shows it at each lower level, where that wheel is always tested first.
        self._failure_at: dict[Level, Failure] = {}

    def lower_level(self, bad: Point) -> None:
        """Go down to the lowest level at which the bad end still shows the cause, since that is the quickest."""
        if self.failure.level is None or self.failure.measurement:  # each level times something else
            return
        rules, _ = read_rules_and_waivers(self._request)
        for level in levels_to_try(self._seen_at, rules.level_needed(self.failure.category)):
            if self.judge(bad, level).result != "bad":
                continue
            # The emulator stands for another card, on which wheels may fail alike for another reason.
            if level.emulates and self._good and self.judge(self._good, level).result != "good":
                continue
            self.level = level
            return

    def leave_the_emulator(self) -> bool:
        """Go back up to the GPU, if the search had stepped down from it to the emulator. Return whether it had."""
        had_stepped_down = self.level.emulates and self._seen_at.on_gpu
        if had_stepped_down:
            self.level = self._seen_at
        return had_stepped_down

    def arch_at(self, level: Level) -> str | None:
        """Return the arch for which the cause was seen, unless the level cannot imitate it."""
        if level.emulates:
            return level.default_arch
        return self.failure.arch or self._request.tests.arch

    def judge(self, point: Point, level: Level | None = None) -> BisectStep:
        """Test a wheel at the search's level, or at the one given. No wheel is tested twice at one level."""
        level = level or self.level
        if (point.version, level) not in self._judged:
            self._judged[point.version, level] = self._test(point, level)
        return self._judged[point.version, level]

    def _test(self, point: Point, level: Level) -> BisectStep:
        shard = self._request.shard
        if shard and time.monotonic() > shard.deadline:
            raise CannotTest("the stage ran out of time", "Raise timeout_minutes.")
        # The step is listed from the start, so that an interrupted bisection shows where it was.
        step = BisectStep(version=point.version, result="skip", reason=point.obstacle)
        self.steps.append(step)
        while not point.obstacle and step.runs < self._runs_needed:
            step = self._run_once(point, level, step)
            self.steps[-1] = step
            if step.result != "good":
                break
        message = f"{point.version} is {step.result}"
        if step.reason:
            message += f": {step.reason}"
        self._progress.say("bisect", message)
        return step

    def _run_once(self, point: Point, level: Level, so_far: BisectStep) -> BisectStep:
        """Run the tests on a wheel, and return its step with this run added."""
        self._progress.say("bisect", f"testing {point.version}")
        started = time.monotonic()
        output = self._output.for_bisection(point.version)
        request = self._request_for(point, level)
        report = run_and_report(output, lambda: pipeline.run(request, output, self._progress))
        self.wheels[point.version] = WheelAndPackages.candidate_in(report)
        if not self._packages:  # the bad end could not be installed, so the first wheel that can be sets the versions
            self._packages = self.wheels[point.version].packages

        judgement = self._answer(report, level)
        # Stacks and numbers differ between levels, so later wheels are compared with the failure at this one.
        if judgement.answer == "bad" and level != self._seen_at:
            self._failure_at.setdefault(level, same_cause_in(report, self.failure, self._tests) or self.failure)
        return BisectStep(
            version=point.version,
            result=judgement.answer,
            reason=judgement.reason,
            level=report.level,
            numbers_checked=report.numbers_checked,
            runs=so_far.runs + 1,
            seconds=round(so_far.seconds + time.monotonic() - started, 3),
            folder=str(output.folder.relative_to(self._output.folder)),
        )

    def _answer(self, report: Report, level: Level) -> Judgement:
        if self.failure.measurement:
            return answer_by_speed(self.failure, self._tests, report)
        return answer(self._failure_at.get(level, self.failure), self._tests, report)

    def _request_for(self, point: Point, level: Level) -> RunRequest:
        request = self._request.at_level(level.name)
        tests = dataclasses.replace(request.tests, arch=self.arch_at(level), only=self._only)
        policy = request.policy.trial()
        speed = request.speed.without_timing()
        if self.failure.measurement:
            assert self._good
            policy = policy.against(self._good.wheel)
            speed = dataclasses.replace(request.speed, is_required=True)  # so that the report's error says why not
        return dataclasses.replace(request, wheel=self._wheel_options(point), tests=tests, policy=policy, speed=speed)

    def _wheel_options(self, point: Point) -> WheelOptions:
        """Return the options that install a wheel in an environment like the bad end's."""
        options = dataclasses.replace(without_prebuilt_kernels(point.wheel), preferred=self._packages)
        environment = self._seen_in.environment
        if environment and environment.layered_over:
            return dataclasses.replace(options, layer=True, python=environment.layered_over)
        # A --torch that starts with an operator, such as ">=2.9", is the user's own range and stays.
        names_a_range = bool(options.torch and not options.torch[0].isdigit())
        if "torch" in self._packages and not names_a_range:
            return dataclasses.replace(options, torch=f"=={self._packages['torch']}")
        return options


def tests_by_job(failure: Failure, tests: list[str], report: Report) -> Mapping[str, tuple[str, ...] | None] | None:
    """Return what each wheel has to run, in the form of `TestOptions.only`."""
    if not tests:
        return None
    results = [result for result in failure.failed_among(report.tests) if result.id in tests]
    jobs = {result.stage for result in results}
    # A slowdown has no reruns, and was seen in processes that ran only workloads.
    fails_alone = failure.measurement is not None or any("failed" in result.reruns for result in results)
    if not fails_alone:  # the failure may need the tests before it, and without them a bad wheel would pass
        return dict.fromkeys(jobs)  # None for each, which is the whole job
    return {job: tuple(result.id for result in results if result.stage == job) for job in jobs}


def levels_to_try(seen_at: Level, needed: Level) -> list[Level]:
    """Return the levels below the one at which a failure was seen that could show it too, the lowest first."""
    return [level for level in LEVELS.values() if level.covers(needed) and not level.covers(seen_at)]
