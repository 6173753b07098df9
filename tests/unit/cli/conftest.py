"""Runs the real commands in this process. None gets as far as an environment."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from ci_tool.base.errors import CiToolError
from ci_tool.cli import cli
from ci_tool.report.model import Report
from ci_tool.run.request import RunRequest
from harness import wheels

WORKFLOWS = {
    "host": "stages: [{name: A, command: 'true', arch: '8.0', test_timeout: 9, with: six}]",
    "mixed": "stages: [{name: A, command: 'true'}, {name: B, command: 'true', level: compile}]",
    "source": "stages: [{name: A, impact: .}]",
    "alone": "{baseline: none, stages: [{name: A, command: 'true', flashinfer_optional: true}]}",
}


@dataclass(frozen=True)
class StartedRun:
    request: RunRequest
    header: Report | None


@dataclass(frozen=True)
class CallResult:
    exit_code: int
    text: str  # the error's message, or else all that was printed, on one line


@pytest.fixture
def started_runs(monkeypatch):
    """The runs that got past the command line. Each is interrupted at once."""
    runs = []

    def start(request, _output, _progress, header=None, **_):
        runs.append(StartedRun(request, header))
        raise KeyboardInterrupt

    monkeypatch.setattr("ci_tool.workflow.shard.run_and_bisect", start)
    monkeypatch.setattr("ci_tool.bisect.bisection.run_and_bisect", start)
    return runs


@pytest.fixture
def project_without_a_gpu(tmp_path, monkeypatch):
    """A working folder with the WORKFLOWS, FlashInfer 0.6.0 in the index `wheels`, and `other/waivers.yaml`."""
    for name in ("GITHUB_ACTIONS", "GITHUB_OUTPUT", "CI_TOOL_INDEX_URL", "CI_TOOL_KERNELS_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CI_TOOL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("ci_tool.base.machine.find_driver", lambda: None)
    monkeypatch.chdir(tmp_path)
    wheels.flashinfer().save(tmp_path / "wheels")
    Path(".ci-tool/workflows").mkdir(parents=True)
    Path(".ci-tool/config.yaml").write_text("index_url: wheels")
    Path(".ci-tool/requirements.txt").write_text("ci-tool")
    Path("other").mkdir()
    Path("other/waivers.yaml").write_text("[]")
    for name, text in WORKFLOWS.items():
        Path(f".ci-tool/workflows/{name}.yaml").write_text(text)


def invoke(command_line, variables):
    result = CliRunner().invoke(cli, shlex.split(command_line), standalone_mode=False, env=variables)
    if isinstance(result.exception, CiToolError):
        return CallResult(result.exception.exit_code, result.exception.message)
    if result.exception:
        raise result.exception
    return CallResult(result.return_value or 0, " ".join(result.output.split()))


@pytest.fixture
def call(project_without_a_gpu, started_runs, monkeypatch):
    """A function that runs a command line. If that names a plan such as `host.json`, the plan is made first."""
    for module in ("reporting", "bisect"):  # or pytest itself could no longer be interrupted
        monkeypatch.setattr(f"ci_tool.cli.{module}.ignore_signals", lambda: None)

    def call(command_line, **variables):
        for name in WORKFLOWS:
            if f"{name}.json" in command_line:
                assert invoke(f"plan --workflow {name} --flashinfer 0.6.0 --out {name}.json", {}).exit_code == 0
        return invoke(command_line, variables)

    return call
