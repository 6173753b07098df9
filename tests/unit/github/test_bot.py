"""Whom the bot obeys, what it refuses, and which of several commands wins. Plans and reports are made up."""

import json
from pathlib import Path

import pytest

from ci_tool.base.errors import UsageError
from ci_tool.github.bot import Bot, Ticket
from ci_tool.github.replies import RunMarker, run_triggered
from ci_tool.report.model import Report
from ci_tool.workflow.plan import Plan
from harness.github import BOT, read_outputs

WHEEL = {"version": "0.6.0", "url": ""}
PASSED = Report(verdict="pass", candidate=WHEEL)
SKIP = "/bot skip --comment 'docs only'"


@pytest.fixture(autouse=True)
def project(github):
    github.add_user("maintainer")
    github.add_user("triager", "triage")
    settings = "runners: {A30: a30, H100: h100, H100x2: pair}"
    github.add_commit({"requirements.txt": "flashinfer-python==0.6.0", ".ci-tool/config.yaml": settings}, branch="main")


@pytest.fixture
def sha(github, project, monkeypatch):
    """The head of pull request 1. Its runs get a plan without any look at an index."""
    stage = {"stage": {"name": "Unit", "suites": ["test_it.py"]}, "indexes": [1], "level": "host"}
    plan = Plan(workflow="pre-merge", stages=[stage], candidate=WHEEL, baseline="none")
    monkeypatch.setattr("ci_tool.github.bot.plan_pull", lambda *_: plan)
    return github.add_pull()["head"]["sha"]


@pytest.fixture
def comment(github):
    """Writes a comment on pull request 1, and returns its event, which the bot has not handled yet."""
    return lambda body, author="maintainer": github.comment_event(1, body, author)


@pytest.fixture
def handle(enter_run, tmp_path, index):
    """Runs the bot's first step for an event, and returns the step's outputs."""

    def handle(event):
        enter_run(event)
        Bot.from_environment().handle(tmp_path / "plan.json", index.url)
        return read_outputs(event["GITHUB_OUTPUT"])

    return handle


@pytest.fixture
def finish(enter_run):
    """Runs the bot's last step for an event whose first step has started a run."""

    def finish(event, report=PASSED):
        enter_run(event)
        Bot.from_environment().finish(Ticket.parse(read_outputs(event["GITHUB_OUTPUT"])["ticket"]), report)

    return finish


def rerun(event):
    return event | {"GITHUB_RUN_ATTEMPT": "2"}


def states(github, sha):
    return [state for _, state in github.status_history(sha)]


def pinning(text):
    return {"files": {"requirements.txt": text}}


@pytest.mark.parametrize(
    ("body", "author", "pull", "phrase"),
    [
        ("/bot run", "triager", {}, "no write permission"),
        ("/bot kill", "stranger", {}, "no write permission"),
        ("/bot skip --comment x", "stranger", {}, "no write permission"),
        ("/bot run", "maintainer", {"fork": True}, "needs --commit"),
        ("/bot skip --comment x", "maintainer", {"fork": "deleted"}, "needs --commit"),
        (f"/bot run --commit {'a' * 40}", "maintainer", {}, "is not the head"),
        ("/bot run", "maintainer", {"state": "closed"}, "closed"),
        ("/bot run --disable-failfast", "maintainer", {}, "Did you mean --disable-fail-fast"),
        ("/bot run --stage-list A30-9", "maintainer", {}, "Did you mean A30-"),
        ("/bot https://evil.invalid/login", "stranger", {}, "https:\u200b//evil"),
        ("/bot run --flashinfer /wheels/a.whl", "maintainer", {}, "can name only"),
        ("/bot run", "maintainer", pinning("-r /etc/passwd"), "/etc/passwd, which does not exist"),
        (
            "/bot run",
            "maintainer",
            pinning("flashinfer-python @ file:///flashinfer_python-1-py3-none-any.whl"),
            "cannot fetch",
        ),
    ],
)
def test_a_refusal_is_answered_and_starts_nothing(github, comment, handle, body, author, pull, phrase):
    github.add_pull(**pull)
    event = comment(body, author)
    with pytest.raises(UsageError):
        handle(event)
    [reply] = github.comments_on(1, BOT)
    assert phrase in reply["body"]
    assert read_outputs(event["GITHUB_OUTPUT"]) == {}
    assert len(github.writes) == 1, "only the reply is written"


@pytest.mark.parametrize(
    ("number", "body", "author"),
    [
        pytest.param(1, "> /bot run\nShould I say /bot run?", "maintainer", id="no command"),
        pytest.param(2, "/bot run", "maintainer", id="on an issue"),
        pytest.param(1, "/bot help", BOT, id="by a bot"),
    ],
)
def test_a_comment_that_is_ignored(github, sha, handle, number, body, author):
    github.add_issue("Not a pull request")
    assert handle(github.comment_event(number, body, author)) == {}
    assert github.writes == []


def test_an_edit_is_ignored(github, sha, comment, handle):
    event = comment("/bot run")
    payload = Path(event["GITHUB_EVENT_PATH"])
    payload.write_text(json.dumps(json.loads(payload.read_text()) | {"action": "edited"}))
    assert handle(event) == {}
    assert github.writes == []


def test_anyone_gets_help(github, sha, comment, handle):
    handle(comment("/bot help", "stranger"))
    assert "--stage-list" in github.comments_on(1, BOT)[-1]["body"]


def test_a_new_run_stops_the_earlier_one_but_no_run_that_a_stranger_names(github, sha, comment, handle):
    unrelated_run = github.add_run()
    github.add_comment(1, f"<!-- ci-tool-run {unrelated_run['id']} {sha} ci-tool running -->", "stranger")
    handle(comment("/bot run"))
    handle(comment("/bot run"))
    assert [run["conclusion"] for run in github.runs.values()] == [None, "cancelled", None]
    assert states(github, sha) == ["pending", "error", "pending"]


@pytest.mark.parametrize(
    ("command", "state", "description"),
    [("/bot kill", "error", "Stopped by maintainer"), (SKIP, "success", "Skipped by maintainer: docs only")],
)
def test_a_stopped_run_posts_no_verdict(github, sha, comment, handle, finish, command, state, description):
    event = comment("/bot run")
    handle(event)
    run = github.runs[int(event["GITHUB_RUN_ID"])]
    with pytest.raises(UsageError):
        handle(comment(command, "stranger"))
    assert run["conclusion"] is None

    handle(comment(command))
    assert run["conclusion"] == "cancelled"
    finish(event)
    assert "Run stopped" in github.comments_on(1, BOT)[0]["body"]
    status = github.statuses[sha][-1]
    assert (status["state"], status["description"]) == (state, description)


@pytest.mark.parametrize("later_command", ["/bot kill", SKIP])
def test_a_queued_run_gives_way_to_a_later_kill_or_skip(github, sha, comment, handle, later_command):
    queued = comment("/bot run")
    comment(later_command)
    assert handle(queued) == {}
    assert github.statuses == {}


def test_a_queued_run_gives_way_to_a_later_run(github, sha, comment, handle):
    queued = comment("/bot run")
    handle(comment("/bot run"))
    assert handle(queued) == {}
    assert states(github, sha) == ["pending"]


def test_a_queued_run_ignores_a_strangers_kill(sha, comment, handle):
    queued = comment("/bot run")
    comment("/bot kill", "stranger")
    assert handle(queued)["cpu"]


def test_a_repeated_skip_passes_no_new_commit(github, sha, comment, handle):
    with pytest.raises(UsageError, match="never saw"):
        handle(rerun(comment(SKIP)))
    assert github.statuses == {}


def test_a_repeated_skip_does_not_overrule_a_later_run(github, sha, comment, handle):
    skip = comment(f"{SKIP} --commit {sha}")
    handle(comment("/bot run"))
    with pytest.raises(UsageError, match="a later run has taken over"):
        handle(rerun(skip))
    assert states(github, sha) == ["pending"]


@pytest.mark.parametrize(
    ("verdict", "partial", "state"),
    [
        ("pass", [], "success"),
        ("fail", [], "failure"),
        ("error", [], "error"),
        pytest.param("pass", ["a stage was left out"], "error", id="planned whole, but partly tested"),
    ],
)
def test_the_verdict_becomes_the_required_status(github, sha, comment, handle, finish, verdict, partial, state):
    event = comment("/bot run")
    handle(event)
    finish(event, Report(verdict=verdict, partial=partial, candidate=WHEEL))
    assert github.status_history(sha) == [("ci-tool", "pending"), ("ci-tool", state)]


def test_a_late_verdict_leaves_the_status_of_a_later_run_and_says_so(github, sha, comment, handle, finish):
    event = comment("/bot run")
    handle(event)
    github.add_status(sha, "failure", "ci-tool", target_url=github.add_run()["html_url"])
    finish(event)
    assert states(github, sha) == ["pending", "failure"]
    assert "Superseded" in github.comments_on(1, BOT)[0]["body"]


def test_the_verdict_gets_a_new_comment_if_the_runs_was_deleted(github, sha, comment, handle, finish):
    event = comment("/bot run")
    handle(event)
    github.comments.clear()
    finish(event)
    [reply] = github.comments_on(1, BOT)
    assert "PASS" in reply["body"]


@pytest.mark.parametrize(
    ("trigger", "is_taken"), [("schedule", True), ("issue_comment", False), ("pull_request", False)]
)
def test_a_run_starts_only_from_the_kernels_of_a_scheduled_run(github, comment, handle, monkeypatch, trigger, is_taken):
    stage = {"stage": {"name": "Build", "suites": ["rope"]}, "indexes": [1], "level": "compile"}
    plan = Plan(workflow="pre-merge", stages=[stage], candidate=WHEEL, baseline="none", is_pull_request=True)
    monkeypatch.setattr("ci_tool.github.bot.plan_pull", lambda *_: plan)
    github.add_pull()
    uploader = github.add_run("ci-tool-nightly.yml", event=trigger)
    github.add_artifact(uploader, "nightly-kernels")
    assert handle(comment("/bot run")).get("kernels-run") == (str(uploader["id"]) if is_taken else None)


@pytest.mark.parametrize("compare_speed", [True, False])
def test_the_first_comment_says_what_the_baseline_is_for(compare_speed):
    stage = {"name": "Unit", "suites": ["test_it.py"], "compare_speed": compare_speed}
    stages = [{"stage": stage, "indexes": [1], "level": "host"}]
    plan = Plan.model_validate({"workflow": "w", "stages": stages, "candidate": WHEEL, "baseline": "0.5.0"})
    text = run_triggered(plan, "", RunMarker(1, "a" * 40, "ci-tool", "running"))
    assert ("0.5.0, to compare speed" in text) == compare_speed
