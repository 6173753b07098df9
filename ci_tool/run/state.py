"""What a run has learned so far, and the report that is built from it."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from ci_tool.base.errors import CannotTest
from ci_tool.base.levels import LevelName
from ci_tool.envs.resolution import WheelFacts
from ci_tool.report.combining import in_order
from ci_tool.report.model import Failure, KernelCounts, Report, StepTime, WheelInfo, combine_waiver_uses
from ci_tool.run.api_changes import ApiChanges, with_api_change
from ci_tool.run.execution import acceptance
from ci_tool.run.execution.results import JobRun
from ci_tool.run.experiments import unproven
from ci_tool.run.experiments.baseline import BaselineFacts
from ci_tool.run.experiments.changes import WheelAndPackages
from ci_tool.run.experiments.failed_start import FailedStart
from ci_tool.run.failures import failure_of_start, failures_of, results_of, stage_info_of
from ci_tool.run.joining import join
from ci_tool.run.prepare import ImportFacts
from ci_tool.run.repro import ReproCommands
from ci_tool.run.request import RunRequest
from ci_tool.run.rounds import Round
from ci_tool.run.verdict import JobStanding, standings_of


@dataclass
class RunState:
    """The values that the steps of a run have returned. Only `pipeline.py` sets its fields."""

    request: RunRequest
    header: Report  # the start time, and for a shard what its plan says
    variables: dict[str, str] = field(default_factory=lambda: dict(os.environ))  # as they were at the start
    wheel: WheelFacts = field(default_factory=WheelFacts)
    imported: ImportFacts | None = None  # by the latest import
    level: LevelName | None = None  # the one that the run has reached
    arch: str | None = None
    rounds: list[Round] = field(default_factory=list)  # the last one may still be running
    kernels: KernelCounts | None = None
    baseline: BaselineFacts | None = None  # the wheel that a failure was compared with
    api_changes: ApiChanges = field(default_factory=dict)  # those that failures come from
    failed_start: FailedStart | None = None  # set if the wheel could not be installed or imported
    speed_obstacle: CannotTest | None = None  # why --compare-speed could compare nothing
    steps: list[StepTime] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note_wheel(self, facts: WheelFacts) -> None:
        """Keep what resolving has learned so far."""
        self.wheel = facts

    def note_import(self, facts: ImportFacts) -> None:
        """Keep what an import has shown. One that failed early leaves the level that the run had reached."""
        self.imported = facts
        if facts.level:
            self.level = facts.level
            self.arch = facts.arch

    def note_baseline(self, facts: BaselineFacts) -> None:
        """Keep the wheel that failures are being compared with."""
        self.baseline = facts

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Add the time that a block takes to `steps`, however it ends."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.steps.append(StepTime(name=name, seconds=round(time.monotonic() - started, 3)))

    def split_last_step(self, name: str, seconds: float) -> None:
        """Take some seconds out of the last step, and list them before it as a step with this name."""
        whole = self.steps.pop()
        self.steps.append(StepTime(name=name, seconds=round(seconds, 3)))
        self.steps.append(StepTime(name=whole.name, seconds=round(whole.seconds - seconds, 3)))

    @property
    def candidate(self) -> WheelAndPackages:
        """The wheel under test, as far as it is known."""
        return WheelAndPackages.of(self.wheel.wheel, self.imported)

    @property
    def standings(self) -> list[JobStanding]:
        """What the verdict depends on, beyond the failures in the report."""
        return [*standings_of(self.runs), JobStanding(self.speed_obstacle)]

    @property
    def runs(self) -> list[JobRun]:
        """The runs of the jobs at every level."""
        return [run for round_ in self.rounds for run in round_.runs]


def build_report(state: RunState) -> Report:
    """Return the report of a run as it stands. Its verdict is `error` until a decision is added."""
    candidate = state.candidate.wheel
    conflicts = list(state.wheel.conflicts)
    fields: dict[str, object] = {
        "gate": state.request.policy.gate,
        "spec": state.wheel.spec,
        "candidate": candidate,
        "skipped_versions": list(state.wheel.skipped),
        "level": state.level,
        "arch": state.arch,
        "stages": [stage_info_of(run) for run in state.runs],
        "tests": results_of(state.runs),
        "failures": _failures(state, candidate),
        "waivers": combine_waiver_uses(round_.waivers.uses(round_.runs) for round_ in state.rounds),
        "kernels": state.kernels,
        "steps": list(state.steps),
        "warnings": _warnings(state),
    }
    keywords = state.request.tests.keywords
    if keywords:
        fields["partial"] = [*state.header.partial, f"only the tests that match -k {keywords!r}"]
    if state.imported:
        fields["environment"] = state.imported.environment
        conflicts += state.imported.conflicts
    fields["conflicts"] = list(dict.fromkeys(conflicts))
    if state.baseline:
        fields |= {"baseline": state.baseline.wheel, "changes": state.baseline.changes}
    return state.header.model_copy(update=fields)


def _failures(state: RunState, candidate: WheelInfo | None) -> list[Failure]:
    """Return one failure for each cause: a failed start, and then the others in their order."""
    baseline = state.baseline.wheel if state.baseline else None
    failures = []
    for round_ in state.rounds:
        commands = ReproCommands(round_.context.request, candidate, baseline, state.variables)
        failures += failures_of(round_.runs, commands, round_.context.level)
    failures = in_order(join(with_api_change(failure, state.api_changes) for failure in failures))
    if state.failed_start:
        commands = ReproCommands(state.failed_start.request, candidate, baseline, state.variables)
        failures.insert(0, failure_of_start(state.failed_start, commands, level=state.level, arch=state.arch))
    return failures


def _warnings(state: RunState) -> list[str]:
    warnings = [*state.header.warnings, *state.wheel.warnings, *state.warnings]
    for run in state.runs:
        warnings += [*run.warnings, *unproven.warnings_for(run), *acceptance.warnings_for(run)]
    return list(dict.fromkeys(warnings))
