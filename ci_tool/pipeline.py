"""Internal. One run, from a spec to a verdict."""

import contextlib
import functools
import time
from collections.abc import Iterator

from .envs import build
from .envs.cache import Cache
from .envs.machine import DEFAULT_ARCH, Machine, arch_of, capability, find_toolkit, inspect_machine, parse_arch
from .envs.probe import Probe, run_probe
from .errors import CannotTest, CiToolError, Diagnosed, ExitCode
from .options import RunOptions
from .progress import Progress
from .report.model import EnvironmentInfo, Failure, Problem, Report, Step
from .report.output import Output
from .running.causes import Causes
from .running.runner import run_stage
from .running.session import Session
from .running.stages import Stage, plan_stages
from .selection import Selection, Selector, layer_conflicts
from .text import size


def run(options: RunOptions, report: Report, output: Output, progress: Progress) -> None:
    """Fill in `report`, verdict included. On an exception it holds what was learned, ready for `conclude`."""
    stages = plan_stages(options)
    arch = None if options.arch is None else parse_arch(options.arch)
    machine = inspect_machine()
    level = machine.level_for(options.level)
    if options.add_multi_gpu_test and (level != "gpu" or len(machine.gpus) < 2):
        has = f"this machine has {len(machine.gpus)}" if level == "gpu" else "the host level uses none"
        raise CannotTest(f"--add-multi-gpu-test needs 2 GPUs, and {has}", "Use a machine with two, or drop the flag.")
    with Cache() as cache:
        with _step(report, "resolve"):
            log = output.log("install")
            needs_pytest = any(stage.kind != "command" for stage in stages)
            selector = Selector(options.wheel, machine, cache, report, progress, log=log, needs_pytest=needs_pytest)
            selection = selector.select()
        with _step(report, "install"):
            with progress.bar("install", selection.recipe.label):
                waiting = functools.partial(
                    progress.say, "install", "waiting for another run that holds this environment"
                )
                environment = build.ensure(selection.recipe, cache, selector.uv, waiting)
            _bound_cache(cache, report)
        with _step(report, "probe"):
            progress.say("probe", f"importing FlashInfer in a {'cached' if environment.reused else 'new'} environment")
            session = Session(
                environment,
                level,
                (arch or DEFAULT_ARCH) if level == "host" else None,
                find_toolkit(),
                cache,
                selector.uv,
            )
            record = functools.partial(_record_probe, report, session, selection, machine)
            probe = run_probe(session, output.log("probe"), record, selection.needed)
            _check_ready(session, probe, arch, stages, report)
        with _step(report, "test"):
            causes = Causes(report, options)
            untested = [run_stage(stage, session, options, report, causes, output, progress) for stage in stages]
    _judge(report, [problem for problem in untested if problem])


def conclude(report: Report, error: CiToolError, options: RunOptions) -> None:
    """Give a report the verdict of the error that ended its run."""
    report.exit_code = error.exit_code
    report.verdict = "fail" if error.exit_code == ExitCode.FAILED else "error"
    report.error = Problem(message=error.message, hint=error.hint) if report.verdict == "error" else None
    if isinstance(error, Diagnosed):
        report.failures.append(
            Failure(
                category=error.category,
                owner=error.owner,
                evidence=error.message,
                advice=error.hint,
                frame=error.frame,
                repro=Causes(report, options).repro(),
            )
        )


def _judge(report: Report, untested: list[CannotTest]) -> None:
    if untested and not report.failures:
        raise CannotTest("; ".join(problem.message for problem in untested), untested[0].hint)
    if report.failures and all(failure.owner == "infrastructure" for failure in report.failures):
        raise CannotTest(f"the machine failed: {report.failures[0].evidence}", report.failures[0].advice)
    report.warnings += [f"Not tested: {problem.message}" for problem in untested]
    report.failures.sort(key=lambda failure: -len(failure.tests))
    report.error = None
    report.verdict, report.exit_code = ("fail", ExitCode.FAILED) if report.failures else ("pass", ExitCode.PASSED)


@contextlib.contextmanager
def _step(report: Report, name: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        report.steps.append(Step(name=name, seconds=round(time.monotonic() - started, 3)))


def _bound_cache(cache: Cache, report: Report) -> None:
    if cache.grew and (left := cache.prune(cache.limit)[1]) > cache.limit:
        report.warnings.append(
            f"The cache holds {size(left)} that is in use, over its bound of {size(cache.limit)}. "
            "Raise CI_TOOL_CACHE_MAX_SIZE."
        )


def _record_probe(report: Report, session: Session, selection: Selection, machine: Machine, probe: Probe) -> None:
    recipe = selection.recipe
    report.environment = EnvironmentInfo(
        python=recipe.interpreter.version,
        executable=str(session.environment.python),
        reused=session.environment.reused,
        layered_over=recipe.interpreter.executable if recipe.layered else None,
        torch=probe.torch,
        cuda=probe.cuda,
        nvcc=session.toolkit.version if session.toolkit else None,
        driver=machine.driver,
        gpus=list(machine.gpus),
        packages=dict(sorted(probe.packages.items())),
    )
    if recipe.layered:
        report.conflicts += layer_conflicts(selection, probe.packages)
    if probe.phase in ("flashinfer", "done"):
        report.level = session.level
        report.arch = arch_of(probe.capability) if probe.capability else session.arch
    assert report.candidate
    report.candidate.commit = report.candidate.commit or probe.commit
    if probe.version not in (None, report.candidate.version, report.candidate.version.partition("+")[0]):
        report.warnings.append(f"The package is {report.candidate.version}, but its __version__ says {probe.version}.")


def _check_ready(session: Session, probe: Probe, arch: str | None, stages: list[Stage], report: Report) -> None:
    built_in = any(stage.kind == "built-in" for stage in stages)
    if arch and probe.capability and capability(arch) != probe.capability:
        raise CannotTest(
            f"--arch {arch} was asked for, and this GPU is {arch_of(probe.capability)}",
            "Drop --arch, or use --level host to test as another card.",
        )
    if not probe.attached and built_in:
        raise CannotTest(
            "the recorder does not know how this FlashInfer loads its kernels, so the built-in suites cannot run",
            "They need FlashInfer 0.5 or newer. If this wheel is newer, update ci-tool.",
        )
    if session.level == "gpu" and built_in and not session.toolkit and "flashinfer_jit_cache" not in probe.companions:
        raise CannotTest(
            "FlashInfer builds its kernels with nvcc, and there is none",
            "Install the CUDA toolkit, and put nvcc on PATH or set CUDA_HOME.",
        )
    if not probe.attached:
        report.warnings.append("The recorder does not know how this FlashInfer loads its kernels, and counts none.")
