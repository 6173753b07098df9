"""A removed function, as a built-in suite, the project's tests and its source show it, from night to night."""

import json

import pytest

from ci_tool.github.client import GitHubClient
from ci_tool.github.issue_state import IssueState
from ci_tool.github.repository import Repository
from ci_tool.github.tracking import track
from ci_tool.report.model import Report
from harness import tiny_suites, upgrade
from harness.github import read_outputs

GOOD, FIRST_BAD = "0.7.0.dev20261201", "0.7.0.dev20261202"
STAGES = [
    {"name": "Source", "impact": "app"},
    {"name": "Host", "suites": ["builtin:norm"], "level": "host"},
    {"name": "Own", "suites": ["test_app.py"], "level": "host"},
]


@pytest.fixture
def project(tool):
    for day in (1, 2, 3):
        upgrade.norm_wheel(day, has_rmsnorm=day == 1).save(tool.folder / "wheels")
    tiny_suites.install_suites(tool, norm="import flashinfer\ndef test_norm(): flashinfer.rmsnorm()\n")
    tool.write("app/layers.py", "import flashinfer\nflashinfer.norm.rmsnorm()\nflashinfer.rmsnorm()\n")
    tool.write("test_app.py", "from flashinfer.norm import rmsnorm\ndef test_layer(): rmsnorm()\n")
    workflow = {"baseline": GOOD, "bisect": True, "fail_fast": False, "stages": STAGES}
    tool.write(".ci-tool/workflows/nightly.yaml", json.dumps(workflow))
    tool.write(".ci-tool/config.yaml", "max_nightly_age_days: 36500")


@pytest.mark.usefixtures("project")
def test_three_witnesses_are_one_entry_one_bisection_and_one_issue(tool, github):
    wheel_options = ("--flashinfer", "nightly", "--index-url", "wheels")
    result = tool("run", "--workflow", "nightly", *wheel_options, "--reruns", "0").expect(1)
    [entry] = result.report["failures"]
    assert (entry["category"], entry["owner"], entry["comparison"]) == ("api-break", "upstream", "regression")
    assert sorted(entry["shards"]) == ["Host-1", "Own-1", "Source-1"]
    upstream, project = entry["actions"]
    assert "flashinfer.norm.rmsnorm" in upstream["advice"]
    assert sorted(project["lines"]) == ["app/layers.py:2", "app/layers.py:3", "test_app.py:1"]
    assert entry["bisection"]["first_bad"] == FIRST_BAD
    assert [folder.parent.name for folder in result.out.glob("shards/*/bisect")] == ["Host-1"]
    assert [file.name for file in result.out.glob("bug-report*")] == ["bug-report.md"]
    for report in result.out.glob("shards/*/report.json"):  # so a night that lacks a stage has the same id
        assert [failure["cause"] for failure in json.loads(report.read_text())["failures"]] == [entry["cause"]]

    # The next night, GitHub's job has a report only from the shard that has not bisected it.
    track(Report(**result.report), Repository(GitHubClient(github.url, github.token), github.repository), "")
    [issue] = github.issues
    assert {row.stage for row in IssueState.from_body(issue["body"]).sightings} == {"Source", "Host", "Own"}
    tool.env |= github.schedule_event()
    tool.env["CI_TOOL_COMMIT"] = tool.env["GITHUB_SHA"]
    tool("nightly", "start", *wheel_options, "--out", "plan.json").expect(0)
    plan_id = read_outputs(tool.env["GITHUB_OUTPUT"])["plan-id"]
    shard = tool("run", "--plan", "plan.json", "--shard", "Own-1", "--reruns", "0", "--out", "parts/Own-1").expect(1)
    assert not (shard.out / "bisect").exists()
    tool("nightly", "finish", "--plan", "plan.json", "--plan-id", plan_id, "parts").expect(1, "Updated")
    assert [issue["state"] for issue in github.issues] == ["open"]


@pytest.mark.slow
@pytest.mark.usefixtures("project")
def test_the_id_in_the_heading_is_enough_for_a_waiver_and_for_a_bisection(tool):
    wheel_options = ("--index-url", "wheels", "--reruns", "0")
    tool.write("test_one.py", "import flashinfer\ndef test_it(): flashinfer.rmsnorm()\n")
    one_witness = ("--suite", "test_one.py", "--level", "host", *wheel_options)
    [entry] = tool("run", "--flashinfer", "nightly", "--baseline", GOOD, *one_witness).expect(1).report["failures"]

    search = tool("bisect", "--good", GOOD, "--bad", "nightly", "--cause", entry["cause"], *one_witness[:-2]).expect(0)
    assert search.report["failures"][0]["bisection"]["first_bad"] == FIRST_BAD

    def waive(cause):
        tool.write(".ci-tool/waivers.yaml", json.dumps([{"cause": cause, "reason": "r", "expires": "2999-01-01"}]))

    waive(entry["cause"])
    tool.write("test_app.py", "import flashinfer\ndef test_layer(): flashinfer.norm.rmsnorm()\n")
    two_stages = ("--workflow", "nightly", "--stage-list", "Source,Own")
    night = tool("run", *two_stages, "--flashinfer", "nightly", *wheel_options).expect(0)
    assert (night.report["counts"]["waived"], night.report["waivers"][0]["status"]) == (2, "used")
    # The script goes on past the waived step, and the waiver does not cover the next one.
    steps = "; ".join(f"python -c 'import flashinfer; flashinfer.{name}()'" for name in ("rmsnorm", "other"))
    command = ("--", "bash", "-ec", steps)
    script = tool("run", "--flashinfer", "nightly", "--baseline", GOOD, *wheel_options, *command).expect(1)
    assert [failure["evidence"].split()[-1] for failure in script.report["failures"]] == ["'other'"]
    waive(entry["waiver_causes"])
    tool("run", "--flashinfer", "nightly", "--baseline", "none", *one_witness).expect(0)
