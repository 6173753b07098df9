"""Runs the tests that have workloads on two wheels in turns, each time in new processes."""

import contextlib
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ci_tool.agent.protocol import Quantity
from ci_tool.base.text import plural
from ci_tool.run.execution.attempt import Attempt
from ci_tool.run.execution.forks import ForkClient
from ci_tool.run.execution.results import JobRun, Result
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.jobs import TestJob
from ci_tool.run.probe import begin_probe
from ci_tool.run.runner import Runner
from ci_tool.run.spare_imports import can_import_ahead
from ci_tool.run.target import Target
from ci_tool.run.test_id import PROCESS, TestFile, TestId

_MOST_SLOW_CALLS = 20  # no timer repeats a call more often than this once its fraction of a second is over


class Timing(NamedTuple):
    """How one test fared in one process."""

    result: Result
    values: dict[tuple[str, Quantity], float]  # by the workload's name. Empty unless the test ended well


class Turn(NamedTuple):
    """How one test fared on both wheels, one after the other."""

    candidate: Timing
    baseline: Timing


@dataclass
class Turns:
    """Takes turns between the runner's wheel and a baseline."""

    runner: Runner
    baseline: Target
    _taken: int = 0
    _logs: dict[str, Path] = field(default_factory=dict)  # by name. All the turns of one wheel share a log

    def take(self, tests: Sequence[JobTest]) -> dict[JobTest, Turn]:
        """Time these tests once more on each wheel."""
        self._taken += 1
        self.runner.processes.progress.say("speed", f"turn {self._taken}: {plural(len(tests), 'test')} on each wheel")
        turns: dict[JobTest, Turn] = {}
        for group in _by_process(tests):
            with self._fresh_imports(group) as (candidate, baseline):
                # A machine that slowly speeds up or slows down must favour neither wheel.
                if self._taken % 2:
                    old = self._time(group, baseline, "timing-baseline")
                    new = self._time(group, candidate, "timing")
                else:
                    new = self._time(group, candidate, "timing")
                    old = self._time(group, baseline, "timing-baseline")
            turns |= {test: Turn(new[test], old[test]) for test in group}
        return turns

    @contextlib.contextmanager
    def _fresh_imports(self, tests: Sequence[JobTest]) -> Iterator[list[Target]]:
        """Yield the candidate and the baseline. Where forks are possible, both have been imported side by side.

        No two turns share an import or a seed, since a process's speed depends on where its objects happen to lie.
        """
        seed = str(secrets.randbits(32))
        with contextlib.ExitStack() as stack:
            targets = []
            for target in (self.runner.processes.target, self.baseline):
                forks = stack.enter_context(contextlib.closing(ForkClient()))
                targets.append(replace(_without_idle_builds(target), forks=forks, hash_seed=seed))
            for target in targets:
                if can_import_ahead(tests[0].run.job, target):
                    begin_probe(target)
            for target in targets:
                target.forks.finish_import()
            yield targets

    def _time(self, tests: Sequence[JobTest], target: Target, log_name: str) -> dict[JobTest, Timing]:
        if log_name not in self._logs:
            self._logs[log_name] = self.runner.processes.output.log(log_name)
        run = JobRun(_with_time_to_repeat(tests), self._logs[log_name], target.level)
        attempt = Attempt("timing", only=[test.id for test in tests], forks=target.forks)
        self.runner.on_other_wheel(target).run(run, attempt)
        return {test: _timing_in(run, test) for test in tests}


def _by_process(tests: Sequence[JobTest]) -> list[list[JobTest]]:
    """Return the tests that can run together. The built-in suites share a process, which saves their imports."""
    groups: dict[object, list[JobTest]] = defaultdict(list)
    for test in tests:
        job = test.run.job
        groups[job.pytest_options if job.kind == "built-in" else test.run].append(test)
    return list(groups.values())


def _with_time_to_repeat(tests: Sequence[JobTest]) -> TestJob:
    """Return the job of these tests, with a time limit that the timer's own repeats do not use up."""
    job = tests[0].run.job
    if not job.test_timeout:
        return job
    longest = min(max(test.result.seconds for test in tests), job.test_timeout)  # it has more only by its builds
    return replace(job, test_timeout=job.test_timeout + math.ceil(_MOST_SLOW_CALLS * longest))


def _without_idle_builds(target: Target) -> Target:
    """The compile level is timed as the host level is, since it runs nothing of what it builds."""
    if target.level.computes:
        return target
    return replace(target, builder=None)


def _timing_in(run: JobRun, test: JobTest) -> Timing:
    result = run.result_of(test.id)
    if result.outcome == "not-run":
        result = _with_its_obstacle(result, run, test.id)
    if result.outcome not in ("passed", "needs-gpu"):
        return Timing(result, {})
    values = {(key.name, key.quantity): value for key, value in run.measured.items() if key.test == test.id}
    return Timing(result, values)


def _with_its_obstacle(result: Result, run: JobRun, test: TestId) -> Result:
    """Return the result of a test that did not run, with the reason. It shares a failure of its file or its process."""
    if run.abort_reason:  # such as a module that this machine cannot build
        return replace(result, detail=run.abort_reason.message)
    files = [other for other in run.results if isinstance(other, TestFile) and other.contains(test)]
    faults = [fault for file in files for fault in run.faults_of(file)] + run.faults_of(PROCESS)
    if faults:
        return result.with_faults(faults)
    return result
