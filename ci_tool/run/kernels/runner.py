"""Runs a job at a level that builds kernel modules.

At the compile level, the tests run first and name the modules, which are then built and checked. Before that, the tests
of a stage with several shards are dealt by their modules.

At a level that runs kernels, a test waits for each module that it needs, so a built-in suite's modules are built ahead,
many at a time.
"""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ci_tool.agent.build.builder import Builder
from ci_tool.agent.build.recipe import digest
from ci_tool.agent.emulator import recipes
from ci_tool.agent.protocol import EnvVar
from ci_tool.base.levels import COMPILE, HOST
from ci_tool.run.execution.attempt import ALL_TESTS, Attempt
from ci_tool.run.execution.process_runner import ProcessRunner
from ci_tool.run.execution.results import JobRun
from ci_tool.run.jobs import TestJob
from ci_tool.run.kernels.compiling import CompiledModule, CompileStep
from ci_tool.run.kernels.dealing import deal, modules_by_test
from ci_tool.run.kernels.module_faults import fail_tests_of_broken_modules
from ci_tool.run.kernels.multi_gpu import run_on_gpus
from ci_tool.run.kernels.recorded_calls import Recording
from ci_tool.run.kernels.unbuildable import give_up_tests
from ci_tool.run.test_id import parse_key
from ci_tool.triage.engine import diagnose

_ANY_COMPILER = None  # for the marks that a compile run leaves for a GPU run with other compilers


@dataclass
class BuildTally:
    """What building has come to in the first attempts of a round's jobs."""

    seconds: float = 0.0
    not_compiled: set[str] = field(default_factory=set)  # the names of the kernels that nvcc does not build

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Add the time that a block takes, however it ends."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.seconds += time.monotonic() - started


class _StoreMarks(NamedTuple):
    """The names under which the store notes that it has all the modules for one path of a built-in suite.

    Such a *mark* only spares a later run its rehearsal. If it is wrong, each test builds what it lacks.
    """

    this_share: str  # for the tests of this shard
    all_tests: str


@dataclass(frozen=True)
class KernelRunner:
    """Puts the builds that the target's level needs around the runs of a `ProcessRunner`."""

    processes: ProcessRunner
    builder: Builder
    gpus: tuple[str, ...]  # those among which a job's tests may be divided
    tally: BuildTally

    def run(self, run: JobRun, attempt: Attempt) -> None:
        """Run a job with its builds, and add its results to `run`."""
        if attempt.purpose == "retry":
            self._forget_builds_that_the_machine_broke()
        target = self.processes.target
        if target.level.computes:
            self._build_and_test(run, attempt)
        else:
            self._test_then_compile(run, attempt)
        if run.with_outcome("failed"):
            give_up_tests(run, self.builder.outcomes().values(), target.cannot_build)

    def _build_and_test(self, run: JobRun, attempt: Attempt) -> None:
        # A user's own tests may have side effects, so they get no rehearsal.
        if attempt.is_first_of_whole_job and run.job.kind == "built-in" and self.builder.jobs > 1:
            self._build_ahead(run.job)
        if attempt.is_first_of_whole_job and len(self.gpus) > 1 and run.job.can_run_on_several_gpus:
            self._run_on_all_gpus(run, attempt)
        else:
            self.processes.run(run, attempt)

    def _forget_builds_that_the_machine_broke(self) -> None:
        """Let a retry build such a module again. Any other failed build is not tried twice in a run."""
        for path, outcome in self.builder.outcomes().items():
            if outcome.how == "failed":
                finding = diagnose(outcome.detail.splitlines(), rules=self.processes.rules)
                if finding.owner == "infrastructure":
                    path.unlink()

    def _test_then_compile(self, run: JobRun, attempt: Attempt) -> None:
        processes = self.processes
        if attempt.is_first_of_whole_job and not run.results:
            run.job = self._dealt_by_cost(run.job)
        recording = _run_and_record(processes, run, attempt)
        tally = self.tally if attempt.is_first else BuildTally()  # the report does not count an experiment's builds
        with tally.timed():
            modules = self._compile(recording, run.job, attempt, examine=True)
        tally.not_compiled |= recording.other_kernels
        fail_tests_of_broken_modules(run, recording, modules, rules=processes.rules, is_waived=processes.is_waived)
        run.level = COMPILE
        run.is_unsaved = True
        if attempt.is_first_of_whole_job:
            # The stage's other shards build the rest.
            self._mark_as_built(_unsharded(run.job), _ANY_COMPILER)
            self._mark_as_built(_unsharded(run.job), self._compiler)

    def _dealt_by_cost(self, job: TestJob) -> TestJob:
        """Rehearse all the tests of a suite that has several shards, and deal them by the modules that they need."""
        if job.kind == "command" or job.shard is None or job.shard.count == 1:
            return job
        # What a rehearsal leaves behind could help a user's test to pass, so a GPU stage has to run that test too.
        if job.kind != "built-in" and not job.shard.deals_own_tests:
            return job
        recording = self._rehearse(_unsharded(job))
        return replace(job, dealt=deal(modules_by_test(recording), job.shard.count))

    def _rehearse(self, job: TestJob) -> Recording:
        """Run a job at the host level, only to learn which modules it asks for."""
        host_target = replace(self.processes.target, level=HOST, arch=self.builder.store.arch)
        on_host = replace(self.processes, target=host_target, max_restarts=0)
        variables = {}
        if self.processes.target.level.emulates:  # which skips some cases, whose modules would be built for nothing
            variables[EnvVar.FOR_THE_EMULATOR] = "1"
        return _run_and_record(on_host, on_host.new_run(job, "rehearsal"), Attempt("rehearsal", variables=variables))

    def _build_ahead(self, job: TestJob) -> None:
        """Rehearse the job at the host level, and build the modules that it asks for.

        A module that does not build is no error here. It fails its tests when they ask for it.
        """
        if self._is_built(job, self._compiler):
            return
        if self._is_built(job, _ANY_COMPILER) and self.builder.has_handed_over_modules():
            return
        with self.tally.timed():
            recording = self._rehearse(job)
            if self.processes.target.level.emulates:
                recording = _for_the_emulator(recording)
            self._compile(recording, job, Attempt(), examine=False)
        self._mark_as_built(job, self._compiler)

    def _run_on_all_gpus(self, run: JobRun, attempt: Attempt) -> None:
        has_divided_the_same_tests = run_on_gpus(self.processes, run, attempt, self.gpus)
        if has_divided_the_same_tests or run.abort_reason:
            return
        # Some tests may have run on no GPU. Only the failures are kept, which a second run must not undo.
        run.warnings.append(
            f"Stage {run.job.name} ran again on one GPU, since its tests' ids differ from one process to the next."
        )
        run.results = {test: run.results[test] for test in run.with_outcome("failed", "waived")}
        run.collection = None
        run.gpus = 1
        self.processes.run(run, attempt)

    def _compile(
        self, recording: Recording, job: TestJob, attempt: Attempt, *, examine: bool
    ) -> Mapping[str, CompiledModule]:
        if not recording.recipes:
            return {}
        log_name = f"compile-{job.name}"
        if not attempt.is_first:
            log_name = f"{attempt.purpose}-{log_name}"
        step = CompileStep(
            target=self.processes.target,
            progress=self.processes.progress,
            log=self.processes.output.log(log_name),
            variables=attempt.variables,
            deadline=attempt.deadline(job),
        )
        return step.run(recording, examine=examine)

    def _is_built(self, job: TestJob, compiler: str | None) -> bool:
        """Whether the store has this wheel's modules for the job's tests, from this compiler."""
        store = self.builder.store
        return all(
            store.was_used(marks.this_share) or store.was_used(marks.all_tests) for marks in _marks(job, compiler)
        )

    def _mark_as_built(self, job: TestJob, compiler: str | None) -> None:
        for marks in _marks(job, compiler):
            self.builder.store.mark_used(marks.this_share)

    @property
    def _compiler(self) -> str:
        """The name that tells the store's marks for this compiler and this kind of build from all others."""
        target = self.processes.target
        version = target.toolkit.version if target.toolkit else "none"
        if target.level.emulates:
            return f"{version} for the emulator"
        return version


def _unsharded(job: TestJob) -> TestJob:
    """Return the job with the tests of all its shards. It keeps this shard's options and time limit."""
    if job.shard is None:
        return job
    return replace(job, shard=replace(job.shard, index=1, count=1))


def _run_and_record(processes: ProcessRunner, run: JobRun, attempt: Attempt) -> Recording:
    """Run a job, and return the modules that it asked for and its calls of them."""
    calls_file = processes.target.cache.scratch() / "calls.jsonl"
    processes.run(run, replace(attempt, variables={**attempt.variables, EnvVar.KERNEL_CALLS: str(calls_file)}))
    return Recording.read(calls_file)


def _for_the_emulator(recording: Recording) -> Recording:
    """Keep the main part of each module. A prebuilt one has no recipe here, and is built when a test asks for it."""
    parts = [recipes.split(recipe).main for recipe in recording.recipes.values() if not recipe.prebuilt]
    return Recording({part.id: part for part in parts})


def _marks(job: TestJob, compiler: str | None) -> list[_StoreMarks]:
    """Return the marks for each path of a built-in suite. Nothing tells when the user's own tests have changed."""
    if job.kind != "built-in":
        return []
    share = Attempt().share(job)
    marks = []
    for argument in job.arguments:
        tests = [job.public_id(parse_key(argument)), job.pytest_options, compiler]
        if job.keywords:
            tests.append(job.keywords)
        marks.append(_StoreMarks(this_share=digest([tests, tuple(share)]), all_tests=digest([tests, tuple(ALL_TESTS)])))
    return marks
