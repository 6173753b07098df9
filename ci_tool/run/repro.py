"""Writes the command that reproduces a failure."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ci_tool.base import redact
from ci_tool.base.levels import LevelName
from ci_tool.report.model import WheelInfo, level_named
from ci_tool.run.jobs import TestJob
from ci_tool.run.request import NO_BASELINE, RunRequest

# These decide which of the user's tests run, and how.
_PYTEST_VARIABLES = (
    "PYTEST_ADDOPTS",
    "PYTEST_PLUGINS",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "PYTHONPATH",
    "PYTHONWARNINGS",
)


@dataclass(frozen=True)
class ReproCommands:
    """Writes commands that repeat a part of one run, on the exact version that it found."""

    request: RunRequest
    candidate: WheelInfo | None
    baseline: WheelInfo | None
    variables: Mapping[str, str]  # the environment variables of the run

    def for_start(self, *, level: LevelName | None, arch: str | None) -> str:
        """Return the command for a wheel that could not be installed or imported, and may have reached no level."""
        options = self._options(level, arch, needs_baseline=False)
        shard = self.request.shard
        if shard and not shard.stands_alone:
            options = [*self._workflow_options(), *options]
        return shlex.join(["ci-tool", "run", *options])

    def for_job(
        self,
        job: TestJob,
        test: str | None,
        *,
        level: LevelName,
        arch: str | None,
        needs_baseline: bool = False,
        needs_timing: bool = False,
    ) -> str:
        """Return the command that runs one test of a job, or with None all of it, where it failed."""
        speed = self.request.speed
        # Unlike the stage's key, the option is not in the workflow. It adds the workloads to a stage's tests.
        if speed.compare_speed and speed.is_required and self._needs_its_workflow(job, test):
            needs_timing = True
        # A script gets this far only once its earlier failures are let through.
        follows_other_failures = bool(job.left_out or job.forgiven_steps)
        options = self._options(level, arch, needs_baseline=needs_baseline or needs_timing or follows_other_failures)
        if follows_other_failures:
            options += self._options_that_let_failures_through()
        if needs_timing:
            threshold = speed.speed_threshold
            options += ["--compare-speed", *_option("--speed-threshold", threshold and f"{threshold:g}")]

        if job.accepts_needs_gpu and not level_named(level).computes:  # or it would not pass once it is mended
            options.append("--accept-needs-gpu")

        if test is None or self._needs_its_workflow(job, test):
            options += _option("-k", job.keywords)
        if self._needs_its_workflow(job, test):
            options = [*self._workflow_options(), *options]
        elif job.kind == "command":
            options += [*_repeated("--log", job.logs), "--", *job.arguments]
        else:
            options += ["--suite", job.suite_argument(test)]

        command = shlex.join(["ci-tool", "run", *options])
        if job.kind == "built-in":  # which ignores the user's variables
            return command
        names = [name for name in _PYTEST_VARIABLES if self.variables.get(name)]
        return " ".join([*(f"{name}={shlex.quote(self.variables[name])}" for name in names), command])

    def _needs_its_workflow(self, job: TestJob, test: str | None) -> bool:
        """Whether only the workflow can set up this job. Nothing else names a shard's share of a suite."""
        shard = self.request.shard
        if shard is None:
            return False
        is_whole_suite = not test and job.kind != "command"
        return is_whole_suite or not shard.stands_alone

    def _workflow_options(self) -> list[str]:
        shard = self.request.shard
        assert shard
        # No flag selects a stage that `compile_first` has added. Its GPU stage runs the same tests at this level.
        return ["--workflow", shard.workflow, "--stage-list", shard.gpu_stage or shard.name]

    def _options(self, level: LevelName | None, arch: str | None, *, needs_baseline: bool) -> list[str]:
        """Return the options that choose the wheel, shape its environment and say how a job is judged."""
        wheel, tests, config = self.request.wheel, self.request.tests, self.request.config
        if level_named(level).on_gpu:
            arch = None  # a real card has its own
        if tests.level != "auto":  # a run that failed early may not have reached the level that was asked for
            level = tests.level
        switches = {
            "--layer": wheel.layer,
            "--offline": wheel.offline,
            "--require-kernels": tests.require_kernels,
            "--prebuilt": self.request.kernels.prebuilt,
            "--flashinfer-optional": tests.flashinfer_optional,
        }
        return [
            *_option("--flashinfer", _exact_spec(wheel.flashinfer, self.candidate)),
            *_option("--index-url", redact.url(wheel.index_url or "")),
            *_option("--level", level),
            *_option("--arch", arch),
            *_option("--project", wheel.project),
            *_option("--python", wheel.python),
            *_option("--cuda", wheel.cuda),
            *_option("--torch", wheel.torch),
            *_option("--torch-index-url", redact.url(wheel.torch_index_url or "")),
            *_repeated("--with", wheel.extra),
            *_repeated("--requirements", wheel.requirements),
            *_repeated("--constraints", wheel.constraints),
            *_option("--test-timeout", tests.test_timeout and f"{tests.test_timeout:g}"),
            *_option("--config", config.folder),
            *_repeated("--rules", config.rules),
            *(flag for flag, is_on in switches.items() if is_on),
            *_option("--baseline", self._baseline_spec(is_needed=needs_baseline)),
        ]

    def _options_that_let_failures_through(self) -> list[str]:
        options = _repeated("--waivers", self.request.config.waivers)
        gate = self.request.policy.gate
        if gate == "all":
            return options
        return ["--gate", gate, *options]

    def _baseline_spec(self, *, is_needed: bool) -> str | None:
        """Return the value of --baseline. Most failures show without one, which saves its install."""
        asked_for = self.request.policy.baseline
        if self.baseline and is_needed:
            return _exact_spec(asked_for or self.baseline.version, self.baseline)
        if self.baseline or asked_for == NO_BASELINE:
            return NO_BASELINE
        return None  # none was used, so the option is left out


def _exact_spec(spec: str, wheel: WheelInfo | None) -> str:
    """Return a spec that leads to the same wheel on a later day."""
    if "://" in spec:
        return redact.url(spec)
    # The spec is not parsed again, which would fail if the tests have removed the wheel's file.
    text = spec.strip()
    if wheel is None or text.endswith(".whl") or text.lower() in ("installed", "pinned"):
        return spec
    return wheel.version


def _option(flag: str, value: object) -> list[str]:
    """Return the words for an option, or none if it has no value."""
    if not value:
        return []
    return [flag, str(value)]


def _repeated(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values for word in _option(flag, value)]
