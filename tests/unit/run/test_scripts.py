"""From what a case does to the scripts that are worth trying: the agent's recorder and the CLI's writer together."""

import ast
import contextlib
import importlib
import sys
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_tool.agent.protocol import EnvVar
from ci_tool.agent.settings import AT_START
from ci_tool.agent.steps import rewriting, watcher
from ci_tool.report import bug
from ci_tool.report.model import Report
from ci_tool.run.scripts.drafts import NoScript, drafts_from
from ci_tool.run.scripts.line_breaks import broken_up
from ci_tool.run.scripts.slicing import read_steps
from harness import reports
from harness.bug_reports import script_in

FLASHINFER = """
import contextlib, enum
__path__ = []
class Layout(enum.Enum):
    NHD = 0
class Buffer: pass
class PagedWrapper:
    def __init__(self, workspace): pass
    def plan(self, size): pass
    def run(self, query): raise ValueError("no")
def allocate(): return Buffer()
def pair(): return Buffer(), Buffer()
def set_mode(mode): pass
def fail(*args, **options): raise ValueError("no")
@contextlib.contextmanager
def tuning(): yield
"""
PRELUDE = "import contextlib, functools, importlib, pathlib, flashinfer\n"


@pytest.fixture
def scripts_of(tmp_path, monkeypatch):
    """Runs some code as a file of the suites, and returns the scripts for it without `import flashinfer`."""
    flashinfer = types.ModuleType("flashinfer")
    exec(FLASHINFER, vars(flashinfer))
    steps = tmp_path / "steps.jsonl"
    steps.touch()
    monkeypatch.setitem(sys.modules, "flashinfer", flashinfer)
    monkeypatch.setitem(AT_START, EnvVar.STEPS, str(steps))
    monkeypatch.setitem(AT_START, EnvVar.STEPS_OF, str(tmp_path))
    monkeypatch.setenv(EnvVar.TEST, "a_case.py::test_it")
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.syspath_prepend(tmp_path)
    watcher.shared_watcher.cache_clear()
    rewriting.install()

    def scripts_of(code):
        (tmp_path / "a_case.py").write_text(PRELUDE + code)
        with contextlib.suppress(ValueError, TypeError, AttributeError, ImportError):
            importlib.import_module("a_case")
        assert not (tmp_path / "__pycache__").exists()
        return [draft.code.replace("import flashinfer", "").strip() for draft in drafts_from(read_steps(steps))]

    yield scripts_of
    sys.modules.pop("a_case", None)


FIRST_SCRIPTS = {
    "arguments as they were written": (
        "functools.partial(flashinfer.fail, 1, scale=float('inf'))([2], layout=flashinfer.Layout.NHD)",
        "flashinfer.fail(1, [2], scale=float('inf'), layout=flashinfer.Layout.NHD)",
    ),
    "a wrapper keeps its earlier calls, and nothing else stays": (
        "flashinfer.pair()\nw = flashinfer.PagedWrapper(flashinfer.allocate())\nw.plan(3)\nw.run(4)",
        "workspace = flashinfer.allocate()\nw = flashinfer.PagedWrapper(workspace)\nw.plan(3)\nw.run(4)",
    ),
    "results flow into later calls": (
        "a, b = flashinfer.pair()\nflashinfer.fail(b, key=a)",
        "key, b = flashinfer.pair()\nflashinfer.fail(b, key=key)",
    ),
    "a call that can only be a setting": (
        "flashinfer.set_mode('x')\nflashinfer.fail()",
        "flashinfer.set_mode('x')\nflashinfer.fail()",
    ),
    "a block": (
        "with flashinfer.tuning():\n    flashinfer.fail()",
        "with flashinfer.tuning():\n    flashinfer.fail()",
    ),
    "a changed signature": ("flashinfer.allocate(size=1)", "flashinfer.allocate(size=1)"),
    "a removed name": ("flashinfer.pair()\ngetattr(flashinfer, 'go' + 'ne')", "flashinfer.gone"),
    "a removed import": ("from flashinfer import pair, gone as g", "from flashinfer import gone"),
    "a module that does not import": (
        "importlib.import_module('json')\nimportlib.import_module('flashinfer.gone')",
        "import importlib\n\n\n\nimportlib.import_module('flashinfer.gone')",
    ),
    "an error that the case has caught": (
        "with contextlib.suppress(ValueError):\n    flashinfer.fail()\nflashinfer.allocate()",
        "flashinfer.allocate()",
    ),
    "a name from the wheel stays text": (
        "getattr(flashinfer, 'x; import os\\n```')",
        "getattr(flashinfer, 'x; import os\\n```')",
    ),
}


@pytest.mark.parametrize(("case", "script"), FIRST_SCRIPTS.values(), ids=FIRST_SCRIPTS)
def test_the_first_script(scripts_of, case, script):
    assert scripts_of(case)[0] == script


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("flashinfer.fail('/home/me/tuned.json')", "passes on a path"),
        ("flashinfer.fail(pathlib.Path('tuned.json'))", "class PosixPath"),
        ("flashinfer.fail(lambda: 1)", "class function"),
        ("flashinfer.fail('ghp_' + 'a1B2' * 9)", "looks like a secret"),
        ("flashinfer.fail(list(range(3000)))", "more than 120 lines"),
        ("int('x')", "no call of FlashInfer"),
    ],
)
def test_why_there_is_no_script(scripts_of, case, reason):
    with pytest.raises(NoScript, match=reason):
        scripts_of(case)


@given(st.lists(st.recursive(st.integers() | st.text("a, ([{'\\#", max_size=60), st.lists, max_leaves=8), max_size=12))
def test_a_broken_line_means_the_same(values):
    line = f"call({values!r}, last=(1,))"
    assert ast.dump(ast.parse("\n".join(broken_up(line)))) == ast.dump(ast.parse(line))


def bug_report_with(script):
    fields = {"category": "illegal-memory-access", "owner": "upstream", "comparison": "regression"}
    failure = reports.failure(reports.ROPE, script=script, **fields)
    report = Report.model_validate(reports.report(2, failure, baseline={"version": "0.6.0", "url": ""}))
    return bug.render(report.failures[0], report)


@pytest.mark.parametrize(
    ("level", "words"),
    [
        ("host", "at level host, as on a card of arch 8.0, where no kernel runs."),
        ("emulate", "at level emulate, on an emulator of sm_80."),
        ("gpu", "on a GPU of arch 8.0."),
    ],
)
def test_a_bug_report_says_where_its_script_ran(level, words):
    code = "print('''\n```\n# @someone\n''')"
    text = bug_report_with({"code": code, "test": "rope", "level": level, "arch": "8.0", "baseline": "0.6.0"})
    assert script_in(text) == f"{code}\n"
    assert f"ci-tool ran it {words}" in text
    assert ("It has not been run on a GPU." in text) == (level != "gpu")
    assert ("compute-sanitizer" in text) == (level == "emulate")
