"""A project upgrades from the release that wrote cause scheme 1, and keeps its issues and its history."""

import json

from ci_tool.github.issue_state import IssueState
from harness import upgrade
from harness.github import read_outputs

PREFILL = "test_k.py::test_prefill"


def test_a_nightly_continues_where_the_release_stopped(github, tool):
    upgrade.add_stored_issues(github)
    baseline = upgrade.NIGHTS[1]
    tonight = upgrade.wheel(5, wrong=["rope", "decode", "prefill"], has_sample=False, page=8, heads=4)
    for wheel in (baseline, tonight):
        wheel.save(tool.folder / "wheels")
    tool.write("test_k.py", upgrade.TESTS)
    tool.write(".ci-tool/workflows/nightly.yaml", json.dumps(upgrade.WORKFLOW))
    tool.write(".ci-tool/config.yaml", "max_nightly_age_days: 36500\nissues: {caller: {labels: ours}}")
    tool.env |= github.schedule_event()
    tool.env["CI_TOOL_COMMIT"] = tool.env["GITHUB_SHA"]

    # A failure whose open issue names its first bad wheel is not bisected again.
    tool("nightly", "start", "--flashinfer", "nightly", "--index-url", "wheels", "--out", "plan.json").expect(0)
    plan_id = read_outputs(tool.env["GITHUB_OUTPUT"])["plan-id"]
    shard = tool("run", "--plan", "plan.json", "--shard", "Host-1", "--reruns", "0", "--out", "shards/Host-1").expect(1)
    bisected = {test for failure in shard.report["failures"] if failure["bisection"] for test in failure["tests"]}
    assert bisected == {PREFILL, "test_k.py::test_sample", "test_k.py::test_heads"}

    # The old issues go on, and only the two new failures get issues of their own.
    tool("nightly", "finish", "--plan", "plan.json", "--plan-id", plan_id, "shards", "--out", "merged").expect(1)
    assert [issue["state"] for issue in github.issues] == ["closed", "open", "open", "open", "open", "open"]
    assert any({"name": "ours"} in issue["labels"] for issue in github.issues[4:])
    for phrase in ("test_rope", "test_decode", "20261203 is the first bad wheel"):
        assert phrase in github.issues[1]["body"]
    tests_of_new_issues = sorted(IssueState.from_body(issue["body"]).sightings[0].tests for issue in github.issues[4:])
    assert tests_of_new_issues == [["test_k.py::test_heads"], [PREFILL]]

    # The history gives each cause its past from the old reports.
    stored = [upgrade.STORED / f"report-{day}.json" for day in (1, 3, 4)]
    causes = tool("history", *stored, "merged", "--json").expect(0).json["causes"]
    pasts = [(cause["category"], cause["first_seen"]["wheel"], cause["spells"], cause["status"]) for cause in causes]
    assert sorted(pasts) == [
        ("api-break", "0.7.0.dev20261201", 1, "over"),
        ("api-break", "0.7.0.dev20261203", 2, "open"),
        ("numerical-mismatch", "0.7.0.dev20261203", 1, "open"),
        ("numerical-mismatch", "0.7.0.dev20261204", 1, "open"),
        ("numerical-mismatch", "0.7.0.dev20261205", 1, "open"),
        ("unknown", "0.7.0.dev20261203", 1, "open"),
        ("unknown", "0.7.0.dev20261205", 1, "open"),
    ]
