"""What ci-tool writes never destroys a file of the user's, and is never left half written."""

import json
import resource
import subprocess
import zipfile

import pytest

from ci_tool.base import redact, writing
from ci_tool.base.errors import UsageError
from ci_tool.base.limits import Limit
from ci_tool.config.workflows import load_workflow
from ci_tool.github.scaffold import scaffold
from ci_tool.report.model import Report, ShardInfo
from ci_tool.report.output import Output
from ci_tool.survey.model import ProjectSurvey
from ci_tool.workflow.plan import Plan, PlannedStage
from ci_tool.workflow.plan_secrets import restore_baseline, restore_secrets, withhold_in_file

REPORTS = ("report.json", "report.md", "report.html", "junit.xml")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def earlier_run(folder, report=None):
    """Leave a run's files in a folder that is not locked."""
    output = Output(folder.with_name("elsewhere"), report or Report(verdict="pass"))
    output.log("stage")
    output.write(output.report)
    for name, text in contents(output.folder).items():
        writing.write_whole(folder / name, text.encode())
    output.folder.rename(folder.with_name(f"used-{id(output)}"))


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("text", ["my own text", '{"logs": ["logs/stage.log"], "failures": []}', "# PASS: our tests"])
def test_a_file_of_the_users_is_refused_and_no_earlier_pass_stays(tmp_path, name, text):
    earlier_run(tmp_path / "out")
    (tmp_path / "out" / name).write_text(text)
    with pytest.raises(UsageError, match=f"holds {name}, which ci-tool did not write"):
        Output(tmp_path / "out", Report())
    assert contents(tmp_path / "out") == {name: text, "logs/stage.log": ""}


@pytest.mark.parametrize("report", [Report(verdict="pass", partial=["x"]), Report(verdict="fail"), Report()])
def test_an_earlier_runs_files_are_replaced(tmp_path, report):
    earlier_run(tmp_path / "out", report)
    (tmp_path / "out/logs/mine.log").touch()
    Output(tmp_path / "out", Report())
    assert set(contents(tmp_path / "out")) == {*REPORTS, "logs/mine.log"}


def test_a_file_that_the_tests_write_into_the_folder_stays(tmp_path):
    output = Output(tmp_path, Report())
    (tmp_path / "junit.xml").write_text('<?xml version="1.0"?><testsuites name="pytest tests"/>')
    output.write(output.report)
    found = contents(tmp_path)
    assert "pytest tests" in found["junit.xml"]
    assert "FlashInfer" in found["ci-tool-junit.xml"]
    assert "ci-tool-junit.xml" in found["report.md"]


def test_merging_again_keeps_the_shards_that_it_reads(tmp_path):
    earlier_run(tmp_path / "out", Report(shards=[ShardInfo(name="A-1", stage="A", index=1, count=1)]))
    earlier_run(tmp_path / "out/shards/A-1")
    Output(tmp_path / "out", Report(), inputs=[tmp_path / "out/shards/A-1/report.json"])
    assert (tmp_path / "out/shards/A-1/report.json").exists()


def test_a_plan_replaces_only_a_plan_or_an_empty_file(tmp_path):
    plan, path = Plan(workflow="nightly", stages=[]), tmp_path / "plan.json"
    path.touch()
    for _ in range(2):
        plan.save(path)
    path.write_text('{"version": 1}')
    with pytest.raises(UsageError, match="would replace"):
        plan.save(path)
    assert contents(tmp_path) == {"plan.json": '{"version": 1}'}


def test_a_stored_plan_holds_no_secret_and_its_shard_gets_them_back(tmp_path, monkeypatch):
    monkeypatch.setattr(redact, "_secrets", set())
    stage = {"name": "A", "command": ["serve", "--api-key", "LEAK1word"], "env": {"HF_TOKEN": "LEAK2word", "N": "1"}}
    flow, path = tmp_path / "flow.yaml", tmp_path / "plan.json"
    flow.write_text(json.dumps({"stages": [stage]}))
    [original] = load_workflow(str(flow), None).stages
    plan = Plan(workflow=str(flow), stages=[PlannedStage(stage=original, indexes=[1], level="host")])
    plan.save(path)
    assert "LEAK" not in path.read_text()
    stored = Plan.load(path, plan.id).stages[0].stage
    assert restore_secrets(stored, plan.workflow, None) == original
    flow.write_text(json.dumps({"stages": [stage | {"command": ["other", "--api-key", "LEAK1word"]}]}))
    with pytest.raises(UsageError, match="lacks that stage as planned"):
        restore_secrets(stored, plan.workflow, None)


@pytest.mark.parametrize("url", ["https://me:LEAK1word@host/@", "https://host/@?token=LEAK1word"])
def test_a_stored_plan_holds_no_credentials_of_a_url(tmp_path, monkeypatch, url):
    monkeypatch.setattr(redact, "_secrets", set())
    name = "flashinfer_python-0.6.0-py3-none-any.whl"
    url, flow, path = url.replace("/@", f"/{name}"), tmp_path / "flow.yaml", tmp_path / "plan.json"
    flow.write_text(json.dumps({"baseline": url, "stages": [{"name": "A", "command": "true"}]}))
    texts = {"partial": [url], "warnings": [url], "rules": {"a": f"# {url}"}, "waivers": {"a": f"reason: {url}"}}
    Plan(workflow=str(flow), stages=[], baseline=url, **texts).save(path)
    assert "LEAK" not in path.read_text()
    stored = Plan.load(path).baseline
    assert restore_baseline(stored, str(flow), None) == url
    assert restore_baseline(stored, "gone", None) == f"https://host/{name}"
    flow.write_text(flow.read_text().replace("0.6.0", "0.5.0"))
    assert restore_baseline(stored, str(flow), None) == stored


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("{reason: https://host/1?token=abc, test: a}", "{reason: https://host/1, test: a}"),
        ("reason: https://host/issues?id=1#top", None),
        (r"match: ['https://.+@host', 'https://(\w+):\S+@host', 'https://host/a\?key=.*']", None),
    ],
)
def test_rules_and_waivers_mean_the_same_in_a_stored_plan(text, stored):
    assert withhold_in_file(text) == (stored or text)


@pytest.mark.parametrize(
    "rest",
    ['"failures": ' + "[" * 100_000, '"failures": [], "logs": ["logs/a.log"]}' + " " * 2000],
    ids=["deep", "large"],
)
def test_an_absurd_earlier_report_is_replaced_unread(tmp_path, monkeypatch, rest):
    if rest.endswith(" "):
        monkeypatch.setattr("ci_tool.report.output_files.REPORT", Limit("a report", 1000))
    writing.write_whole(tmp_path / "logs/a.log", b"")
    (tmp_path / "report.json").write_text('{"schema_version": 1, "tool_version": "1", "verdict": "pass", ' + rest)
    Output(tmp_path, Report())
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "error"
    assert (tmp_path / "logs/a.log").exists()


def test_no_command_replaces_a_file_of_the_users(tool):
    earlier_run(tool.folder / "night")
    mine = [tool.write(f"docs/{name}", "my own text") for name in REPORTS]
    tool("run", "--out", "docs", "--mistyped").expect(2, "--mistyped")
    tool("report", "night", "--out", "docs").expect(2, "which ci-tool did not write")
    tool("history", "night", "--out", "docs/report.html").expect(2, "would replace")
    assert [(tool.folder / name).read_text() for name in mine] == ["my own text"] * len(mine)
    for _ in range(2):
        tool("history", "night").expect(0)


def test_init_leaves_no_half_file_on_a_full_disk(tool):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    argv = [*tool.program, "init"]
    done = subprocess.run(argv, cwd=tool.folder, env=tool.env, preexec_fn=limit_files, capture_output=True)
    assert done.returncode == 3
    assert [path for path in (tool.folder / ".ci-tool").iterdir() if path.suffix in (".whl", ".tmp")] == []


def test_init_replaces_a_wheel_that_was_cut_short(tmp_path):
    [wheel] = [path for path, _ in scaffold(tmp_path, None, ProjectSurvey()) if path.suffix == ".whl"]
    wheel.write_bytes(wheel.read_bytes()[:1000])
    assert [path for path, is_new in scaffold(tmp_path, None, ProjectSurvey()) if is_new] == [wheel]
    assert zipfile.ZipFile(wheel).testzip() is None


def test_a_long_log_name_keeps_its_purpose_and_its_end(tmp_path):
    log = Output(tmp_path, Report()).log(f"baseline-compile-{'folder/' * 20}test_it.py::test_a")
    assert log.stem.startswith("baseline-compile-")
    assert log.stem.endswith("test_it.py_test_a")
    assert len(log.stem) == 80
