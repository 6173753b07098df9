"""What scripts depend on, whole: each --help, report.json, plan.json and the cause ids."""

import json
import re

import click
import pytest
import yaml

from ci_tool.cli import cli
from ci_tool.triage.engine import diagnose
from ci_tool.triage.identity import cause_id
from ci_tool.triage.rules.loading import load_rules
from harness import golden, wheels

RELEASE = """
def rope(): return 1
def decode(): raise ArithmeticError("an old fault")
def sample(): return 1
def norm(): return 1
"""
NEXT_RELEASE = """
import os, signal
def rope(): raise AssertionError("Tensor-likes are not close!")
def decode(): raise ArithmeticError("an old fault")
def sample(): os.kill(os.getpid(), signal.SIGSEGV)
"""
TESTS = """\
import flashinfer, pathlib, pytest
def test_sound(): pass
@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_regression(dtype): flashinfer.rope()
def test_old_fault(): flashinfer.decode()
def test_crash(): flashinfer.sample()
def test_waived(): flashinfer.norm()
def test_skipped(): pytest.skip("not today")
"""
WAIVER = {"test": "*::test_waived", "category": "api-break", "reason": "Being ported", "expires": "2099-01-31"}
WORKFLOW = {
    "stages": [
        {"name": "Unit", "suites": ["test_it.py"], "level": "host", "shards": 2, "env": {"MODE": "quick"}},
        {"name": "Serve", "command": "python serve.py", "gpu": "H100"},
    ]
}
VARYING = {"started", "made", "seconds", "tool_version"}


def command_paths(command, path=()):
    yield path
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            yield from command_paths(subcommand, (*path, name))


def steady(key, value):
    """The value of a JSON key, without what depends on this machine or this moment."""
    if value is None:
        return None
    if key in VARYING:
        return "<varies>"
    if key == "environment":
        return dict.fromkeys(value, "<varies>")
    if key == "stack":  # each Python draws it in its own way
        return [f"{file}:{line}" for file, line in re.findall(r'File ".*?(\w+\.py)", line (\d+)', value)]
    return value


def steady_json(path):
    document = json.loads(path.read_text(), object_pairs_hook=lambda pairs: {k: steady(k, v) for k, v in pairs})
    return re.sub(r"127\.0\.0\.1:\d+", "<index>", json.dumps(document, indent=2)) + "\n"


@pytest.fixture
def releases(tool, index):
    """A project with tests and a waiver, and the options that name the index of its two releases."""
    index.publish(wheels.flashinfer("0.6.0", RELEASE), wheels.flashinfer("0.7.0", NEXT_RELEASE, commit="b" * 40))
    tool.write("test_it.py", TESTS)
    tool.write(".ci-tool/waivers.yaml", yaml.safe_dump([WAIVER]))
    return ["--index-url", f"{index.url}/simple/"]


@pytest.mark.parametrize("path", list(command_paths(cli)), ids=" ".join)
def test_help(tool, path):
    result = tool(*path, "--help", COLUMNS="100").expect(0)
    golden.check(f"help/{'-'.join(['ci-tool', *path])}.txt", result.stdout)


@pytest.mark.parametrize(
    ("name", "args", "exit_code"),
    [
        ("passed", ["--suite", "test_it.py::test_sound"], 0),
        ("failed", ["--suite", "test_it.py", "--baseline", "0.6.0", "--reruns", "1"], 1),
        ("could-not-test", ["--suite", "test_it.py", "--with", "no-such-package"], 3),
    ],
)
def test_report(tool, releases, name, args, exit_code):
    result = tool("run", "--level", "host", *releases, *args).expect(exit_code)
    golden.check(f"report-{name}.json", steady_json(result.out / "report.json"))


def test_plan(tool, releases):
    tool.write("serve.py", "")
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.safe_dump(WORKFLOW))
    tool.write(".ci-tool/config.yaml", yaml.safe_dump({"runners": {"H100": ["self-hosted", "h100"]}}))
    tool("plan", *releases, "--out", "plan.json").expect(0)
    golden.check("plan.json", steady_json(tool.folder / "plan.json"))


def test_cause_ids():
    """Tracking issues and histories know a cause by its id, so a changed line here needs a migration."""
    rules = load_rules()
    lines = []
    for rule in rules.rules:
        finding = diagnose(rule.all_examples[0].splitlines(), rules=rules)
        lines.append(f"{cause_id(*finding.cause)} {rule.id}\n")
    golden.check("cause-ids.txt", "".join(lines))
