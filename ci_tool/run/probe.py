"""Imports the installed wheel once before any test, confirms that it is the right one, and explains a failed import."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from pydantic import BaseModel

from ci_tool.agent.protocol import ProbeFacts
from ci_tool.base.errors import CannotTest, ExitCode, ImportFailure, SetupFailure
from ci_tool.base.process import describe_exit, heading, popen, stream
from ci_tool.base.process_log import ProcessLog
from ci_tool.base.spec import COMPANION
from ci_tool.envs.constraints import check_requirements_are_met
from ci_tool.envs.interpreter import is_satisfied
from ci_tool.run.execution.event_folder import EventFolder
from ci_tool.run.target import Target
from ci_tool.triage.engine import diagnose
from ci_tool.triage.finding import Finding
from ci_tool.triage.rules.loading import Rules

_PROGRAM = "from ci_tool_plugin.probe import main; main()"
_BACKGROUND_PROGRAM = "from ci_tool_plugin.probe import main; main(in_background=True)"
_BACKGROUND_OUTPUT = "probe-output"  # a file in its event folder
_TIME_LIMIT = 600
_NOT_THE_WHEELS_FAULT = ("permission-denied", "companion-version-mismatch")  # categories
_IMPORTER = "the environment"


class Probe(BaseModel):
    """What the agent's probe found. A field keeps its default if the probe ended before it got that far."""

    phase: str = "start"  # the last that it began: start, torch, device, flashinfer or done
    packages: dict[str, str] = {}  # the version of each installed package, by normalised name
    companions: dict[str, str | None] = {}  # the file of each of upstream's kernel packages that can be imported
    torch: str | None = None  # its version
    cuda: str | None = None  # the version that torch was built for. None for a CPU build
    capability: tuple[int, int] | None = None  # of the real GPU
    gpu_count: int | None = None  # how many real GPUs CUDA gives a process
    file: str | None = None  # FlashInfer's __init__.py
    version: str | None = None  # FlashInfer's __version__
    commit: str | None = None  # from which FlashInfer was built
    attached: bool = False  # the agent knows how this FlashInfer loads its kernels
    error: str | None = None  # the traceback that ended the probe
    limit: str | None = None  # set if that error came from reaching for a real GPU


class _ImportBlame(NamedTuple):
    owner: str
    exit_code: ExitCode
    advice: str


def begin_probe(target: Target) -> None:
    """Start to import torch and FlashInfer in the background, for `run_probe` or for `target.forks`."""
    events = target.new_event_folder()
    target.cache.at_close(target.forks.close)
    argv = _command(target, _BACKGROUND_PROGRAM)
    with (events.path / _BACKGROUND_OUTPUT).open("wb") as output:
        target.forks.begin_import(argv, target.variables(events), events, output.fileno())


def run_probe(
    target: Target,
    log: Path,
    *,
    record: Callable[[Probe], None],
    needed: Sequence[Requirement],
    rules: Rules,
    keep: bool,
) -> Probe:
    """Import torch and FlashInfer in the target, and raise an error that says who has to act if that fails.

    `record` is given what was found, even then. `needed` are the wheel's requirements. With `keep`, the imports stay
    alive, so that `target.forks` can start pytest from them.
    """
    status: int | None = 0
    events = target.forks.finish_import()
    if events:
        with ProcessLog(log, heading(_command(target, _BACKGROUND_PROGRAM))) as process_log:
            process_log.feed((events.path / _BACKGROUND_OUTPUT).read_bytes())
    else:  # if an import in the background has failed, this one shows why
        events = target.new_event_folder()
        status = _import_and_wait(target, events, log, keep=keep)
    probe = _read_probe(target, events)
    record(probe)
    _check_companions(target, probe)
    if probe.phase == "done" and status == 0:
        target.confirm_import(probe.file, _IMPORTER)
        if not target.environment.recipe.layered:  # a layer lists what it leaves unmet as conflicts
            check_requirements_are_met(needed, probe.packages)
        return probe

    text = probe.error or f"ci-tool: the import {_describe_end(status)}"
    finding = diagnose(text.splitlines(), blameless_caller=True, rules=rules)
    unmet = [str(requirement) for requirement in needed if not is_satisfied(requirement, probe.packages)]
    raise explain_failure(probe, finding, unmet=unmet, log=log)


def explain_failure(probe: Probe, finding: Finding, *, unmet: list[str], log: Path) -> CannotTest | SetupFailure:
    """Return the error for a probe that did not finish. `unmet` are the wheel's requirements that are not installed."""
    see_the_log = f"See {log}. --torch chooses another build."
    if probe.phase == "start":
        return CannotTest(f"Python does not start in the environment: {finding.evidence}", see_the_log)
    if probe.phase == "torch":
        return CannotTest(f"torch cannot be imported in the environment: {finding.evidence}", see_the_log)
    if probe.phase == "device":
        return CannotTest(
            f"torch {probe.torch} cannot use the GPU: {finding.evidence}",
            "Repair the driver, choose a torch that it can run with --torch, or use --level host.",
        )
    if probe.limit:
        return CannotTest(f"importing this wheel needs a real GPU: {probe.limit}", "Test it at --level gpu.")
    blame = _blame_for_import(finding, unmet)
    return ImportFailure(
        f"import flashinfer failed: {finding.evidence}",
        blame.advice,
        category=finding.category,
        owner=blame.owner,
        exit_code=blame.exit_code,
        frame=finding.frame,
        key=finding.cause,
    )


def _command(target: Target, program: str) -> list[str]:
    return [str(target.environment.python), "-c", program]


def _import_and_wait(target: Target, events: EventFolder, log: Path, *, keep: bool) -> int | None:
    """Run the probe, and return its exit status, or None if its time ran out."""
    target.cache.at_close(target.forks.close)
    deadline = time.monotonic() + _TIME_LIMIT
    return stream(
        _command(target, _PROGRAM),
        env=target.variables(events),
        cwd=events.path,
        log=log,
        keep_going=lambda: time.monotonic() < deadline,
        start=target.forks.start_probe if keep else popen,
        at_exit=target.forks.keep_server,
    )


def _blame_for_import(finding: Finding, unmet: list[str]) -> _ImportBlame:
    """A failed `import flashinfer` is the wheel's fault only if the machine and the environment are sound."""
    if finding.owner == "infrastructure" or finding.category in _NOT_THE_WHEELS_FAULT:
        return _ImportBlame(finding.owner, ExitCode.CANNOT_TEST, finding.advice)
    if unmet:
        advice = f"The interpreter lacks {', '.join(unmet)}, which the wheel requires. Add what is needed with --with."
        return _ImportBlame("environment", ExitCode.CANNOT_TEST, advice)
    advice = (
        "The wheel cannot be imported with the packages that it asks for. "
        "Report it to FlashInfer, and stay on the previous version."
    )
    return _ImportBlame("upstream", ExitCode.FAILED, advice)


def _read_probe(target: Target, events: EventFolder) -> Probe:
    """Gather the facts that the probe sent. Raise if it began to import another FlashInfer."""
    facts = ProbeFacts()
    for event in events.read_new():
        if event["kind"] == "probe-learned":
            facts.update(event["facts"])
        elif event["kind"] == "flashinfer-imported":
            target.confirm_import(event["file"], _IMPORTER)
    return Probe(**facts)


def _describe_end(status: int | None) -> str:
    if status is None:
        return f"timed out after {_TIME_LIMIT} s"
    return describe_exit(status)


def _check_companions(target: Target, probe: Probe) -> None:
    """Refuse kernel packages that come from elsewhere, or belong to another version.

    Prebuilt kernels win over the wheel's own source, and newer FlashInfer only warns of a wrong version.
    """
    wheel = target.environment.recipe.wheel
    if wheel is None:
        return
    hint = "Remove it, or give the matching version with --with."
    allowed_folders = (target.environment.site, *target.prebuilt)
    for name, file in probe.companions.items():
        if file and not any(Path(file).resolve().is_relative_to(folder) for folder in allowed_folders):
            raise CannotTest(f"{name} leaks into the environment from {file}", hint)
    for name, version in probe.packages.items():
        if COMPANION.fullmatch(name) and version.partition("+")[0] != wheel.link.version.public:
            raise CannotTest(f"{name} {version} does not match FlashInfer {wheel.link.version}", hint)
