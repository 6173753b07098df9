"""The steps from a spec to a target that is ready for tests: resolve, install and import.

The candidate and the baseline both take them. Each step returns a frozen value. What has to reach the report even if
the step then fails goes to a callback as soon as it is known.
"""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ci_tool.agent.build.builder import Builder
from ci_tool.base.arches import arch_of
from ci_tool.base.errors import CannotTest, CiToolError
from ci_tool.base.levels import HOST, LevelName
from ci_tool.base.machine import Machine
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.envs import build
from ci_tool.envs.constraints import layer_conflicts
from ci_tool.envs.environment import Environment
from ci_tool.envs.files import is_any, is_python_or_data
from ci_tool.envs.repair import repair
from ci_tool.envs.resolution import Resolution, WheelFacts
from ci_tool.envs.selection import Selector
from ci_tool.report.model import EnvironmentInfo
from ci_tool.run.context import RunContext
from ci_tool.run.execution.forks import ForkClient
from ci_tool.run.kernels.multi_gpu import gpus_to_divide_among
from ci_tool.run.kernels.setup import KernelSetup
from ci_tool.run.machine_check.decision import Decision, require
from ci_tool.run.machine_check.facts import Torch
from ci_tool.run.probe import Probe, begin_probe, run_probe
from ci_tool.run.target import Target

# A failed import that a damaged native library could explain.
_MAY_BE_NATIVE = re.compile(r"torch cannot be imported|was killed|\.so\b")


@dataclass(frozen=True)
class Installation:
    """A wheel in its environment."""

    resolution: Resolution
    environment: Environment
    begun_import: ForkClient | None = None  # from `begin_import`


@dataclass(frozen=True)
class ImportFacts:
    """What an import has shown about the environment, whether or not it succeeded."""

    environment: EnvironmentInfo
    level: LevelName | None  # this and `arch` are None if it failed before it came to FlashInfer
    arch: str | None
    commit: str | None  # FlashInfer's, by its own account
    conflicts: tuple[str, ...]  # between the packages of a layered environment


@dataclass(frozen=True)
class PreparedTarget:
    """A target whose FlashInfer has been imported, and that has what its level needs to build kernels."""

    target: Target
    arch: str | None  # of the real card or the imitated one
    kernel_setup: KernelSetup
    gpus: tuple[str, ...]  # those among which a job's tests may be divided


def resolve(
    context: RunContext, options: WheelOptions, *, log: Path, on_facts: Callable[[WheelFacts], None]
) -> Resolution:
    """Choose the wheel that the options name, and its exact dependencies."""
    selector = Selector(
        options, machine=context.machine, cache=context.cache, progress=context.progress, on_facts=on_facts
    )
    resolution = selector.resolve(log=log, needs_pytest=any(job.kind != "command" for job in context.jobs))
    # A torch that does not suit the machine is refused before its gigabytes are downloaded.
    lock = resolution.recipe.lock
    if lock.torch_cuda:
        torch = Torch(lock.versions["torch"], lock.torch_cuda)
        require(dataclasses.replace(context.survey, torch=torch), context.needs)
    return resolution


def install(context: RunContext, resolution: Resolution) -> Installation:
    """Build the wheel's environment, or take it from the cache."""
    runs_the_users_code = any(job.kind != "built-in" for job in context.jobs)
    with context.progress.bar("install", resolution.recipe.label):
        environment = build.build_or_reuse(resolution.recipe, resolution.uv, may_edit=runs_the_users_code)
    return Installation(resolution, environment)


def begin_import(context: RunContext, installation: Installation) -> Installation:
    """Start to import FlashInfer in the background. Given the result, `prepare_target` goes on from that import."""
    target = _bare_target(context, installation)
    begin_probe(target)
    return dataclasses.replace(installation, begun_import=target.forks)


def prepare_target(
    context: RunContext,
    installation: Installation,
    *,
    log_name: str,
    on_import: Callable[[ImportFacts], None],
    warn: Callable[[str], None],
) -> PreparedTarget:
    """Import FlashInfer once, and then add the compilers, prebuilt kernels and emulator that the level needs."""
    importer = _Importer(context, installation, log_name, on_import, warn)
    target = _bare_target(context, installation)
    age = "cached" if installation.environment.reused else "new"
    context.progress.say("probe", f"importing FlashInfer in a {age} environment")
    probe = importer.run(target)
    _check_built_in_suites_can_run(context, probe)

    arch = _arch_found(probe, target)
    setup = KernelSetup(context, target, probe, arch, installation.resolution.wheel.version)
    needs = context.needs
    builder = None
    if context.level.builds:
        builder = setup.builder()
        needs = dataclasses.replace(needs, has_supplied_modules=setup.has_supplied_modules(builder))
        _warn_of_a_useless_store(builder, warn)
    decision, survey = setup.check_machine(needs, context.survey)
    _tell(decision, context, warn)

    if builder:
        target = setup.with_nvcc(target, decision.nvcc)
    target = dataclasses.replace(target, prebuilt=setup.prebuilt(), triton_fault=survey.triton_fault)
    if target.prebuilt or target.toolkit != context.toolkit:
        # FlashInfer looks for both as it is imported, so the first import cannot be kept.
        target = dataclasses.replace(target, forks=ForkClient())
        probe = importer.run(target)

    if not probe.attached:
        warn("The recorder does not know how this FlashInfer loads its kernels, and counts none.")
    if builder and context.level.emulates:
        target = dataclasses.replace(target, emulator=setup.emulator(builder.jobs))
    target = dataclasses.replace(target, builder=builder, cannot_build=decision.cannot_build)
    gpus = gpus_to_divide_among(context.machine, probe.gpu_count)
    return PreparedTarget(target, arch, setup, gpus)


def _warn_of_a_useless_store(builder: Builder, warn: Callable[[str], None]) -> None:
    """Say so before the machine check, which may end the run before any single module has been refused."""
    if builder.hand_over and builder.hand_over.is_for_another_cuda():
        cuda = builder.hand_over.cuda
        warn(f"The compile run left no module for CUDA {cuda}, which torch has here. Give it --cuda {cuda}.")


def _tell(decision: Decision, context: RunContext, warn: Callable[[str], None]) -> None:
    for sentence in decision.passed_over:
        context.progress.say("compile", sentence)
    for warning in decision.warnings:
        warn(warning)


@dataclass(frozen=True)
class _Importer:
    """Imports the installed wheel, and passes on what that shows."""

    context: RunContext
    installation: Installation
    log_name: str
    on_import: Callable[[ImportFacts], None]
    warn: Callable[[str], None]

    def run(self, target: Target) -> Probe:
        """Import it. If that fails because a file in the cache was damaged, replace the file and try once more."""
        try:
            return self._try(target)
        except CiToolError as error:
            # Reading the large libraries takes five times as long as all the rest.
            is_suspect = is_any if _MAY_BE_NATIVE.search(error.message) else is_python_or_data
            damaged = repair(target.environment, target.uv, is_suspect)
            if not damaged:
                raise
            self.warn(f"The cached file {damaged[0]} was damaged, and has been replaced.")
            return self._try(target)

    def _try(self, target: Target) -> Probe:
        context = self.context
        return run_probe(
            target,
            context.output.log(self.log_name),
            record=lambda probe: self._pass_on(probe, target),
            needed=self.installation.resolution.requirements,
            rules=context.rules,
            # CUDA does not survive a fork, and an imitated device never starts it.
            keep=not target.level.on_gpu and any(job.can_be_forked for job in context.jobs),
        )

    def _pass_on(self, probe: Probe, target: Target) -> None:
        resolution = self.installation.resolution
        self.on_import(_facts_of(probe, target, resolution, self.context.machine))
        version = resolution.wheel.version
        if probe.version not in (None, version, version.partition("+")[0]):
            self.warn(f"The package is {version}, but its __version__ says {probe.version}.")


def _bare_target(context: RunContext, installation: Installation) -> Target:
    """Return the environment as a target that has no builder, prebuilt kernels or emulator yet."""
    level = context.level
    arch = None  # a real card tells its own
    if not level.on_gpu:
        arch = context.arch or level.default_arch
    if not level.computes:  # the compile level runs its tests as the host level does, and builds afterwards
        level = HOST
    uv = installation.resolution.uv
    forks = installation.begun_import or ForkClient()
    return Target(
        installation.environment,
        level,
        arch,
        context.toolkit,
        cache=context.cache,
        uv=uv,
        calls_file=context.request.tests.calls_file,
        compares_speed=context.request.speed.has_workloads,
        forks=forks,
    )


def _facts_of(probe: Probe, target: Target, resolution: Resolution, machine: Machine) -> ImportFacts:
    recipe = resolution.recipe
    layered_over = None
    conflicts = []
    if recipe.layered:
        layered_over = recipe.interpreter.executable
        conflicts = layer_conflicts(recipe.interpreter, resolution.requirements, probe.packages)
    environment = EnvironmentInfo(
        python=recipe.interpreter.version,
        executable=str(target.environment.python),
        reused=target.environment.reused,
        layered_over=layered_over,
        torch=probe.torch,
        cuda=probe.cuda,
        nvcc=target.toolkit.version if target.toolkit else None,
        driver=machine.driver,
        gpus=list(machine.gpus),
        packages=dict(sorted(probe.packages.items())),
    )
    facts = ImportFacts(environment, level=None, arch=None, commit=probe.commit, conflicts=tuple(conflicts))
    if probe.phase in ("flashinfer", "done"):
        return dataclasses.replace(facts, level=target.level.name, arch=_arch_found(probe, target))
    return facts


def _arch_found(probe: Probe, target: Target) -> str | None:
    """Return the arch of the real card, or else of the imitated one."""
    if probe.capability:
        return arch_of(probe.capability)
    return target.arch


def _check_built_in_suites_can_run(context: RunContext, probe: Probe) -> None:
    if context.needs.has_built_in_jobs and not probe.attached:
        raise CannotTest(
            "the recorder does not know how this FlashInfer loads its kernels, so the built-in suites cannot run",
            "They need FlashInfer 0.5 or newer. If this wheel is newer, update ci-tool.",
        )
