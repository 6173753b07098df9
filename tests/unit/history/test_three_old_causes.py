"""A removed function was three causes and three issues. They go on as one, whichever stages see it."""

import pytest

from ci_tool.github.client import GitHubClient
from ci_tool.github.issue_state import IssueState
from ci_tool.github.repository import Repository
from ci_tool.github.tracking import bisected_causes, track
from ci_tool.history.building import build_history
from ci_tool.history.migration import ids_in
from ci_tool.report.model import Report
from ci_tool.run.api_changes import find_api_changes, with_api_change
from ci_tool.run.joining import join
from harness import reports, upgrade

SOURCE, HOST, OWN = EVERY_SHARD = ("Source-1", "Host-1", "Own-1")


@pytest.fixture(params=[1, 2], ids="scheme {}".format)
def old(request):
    return upgrade.stored(f"three-causes-{request.param}.json")


@pytest.fixture
def night(tmp_path):
    """A function that returns today's report of a day in January, on which the other shards give none."""
    stored = Report(**upgrade.stored("three-causes-2.json")["report"])
    good, bad = (upgrade.norm_wheel(day, has_rmsnorm=day == 1).save(tmp_path) for day in (1, 2))

    def night(day, *, failed=(), passed=(), baseline=good):
        seen = [failure.model_copy(update={"bisection": None}) for failure in stored.failures]
        seen = [failure for failure in seen if failure.shards[0] in failed]
        changes = find_api_changes([failure.evidence for failure in seen], baseline=baseline, candidate=bad)
        verdicts = dict.fromkeys(failed, "fail") | dict.fromkeys(passed, "pass")
        tests = [test for test in stored.tests if test.stage in verdicts]
        fields = {
            "started": f"2027-01-{day:02}T07:00:00Z",
            "candidate": {"version": f"0.7.0.dev202701{day:02}", "url": ""},
            "failures": join(with_api_change(failure, changes) for failure in seen),
            "shards": [shard.model_copy(update={"verdict": verdicts.get(shard.name)}) for shard in stored.shards],
            "tests": [test.model_copy(update={"outcome": f"{verdicts[test.stage]}ed"}) for test in tests],
        }
        return Report(**dict(stored) | fields)

    return night


@pytest.fixture
def repository(github):
    return Repository(GitHubClient(github.url, github.token), github.repository)


@pytest.fixture
def states_after(github, repository):
    def states_after(report):
        track(report, repository, f"/runs/{report.started:%Y%m%d}")
        return [issue["state_reason"] or "open" for issue in github.issues]

    return states_after


def add_issues(github, issues):
    for issue in issues:
        github.add_issue(issue["title"], issue["body"], labels=["ci-tool"])


@pytest.mark.parametrize("failed", [EVERY_SHARD, [SOURCE], [HOST], [OWN]], ids=" ".join)
def test_the_oldest_issue_takes_over_and_stays_open_until_every_stage_passes(old, github, night, states_after, failed):
    add_issues(github, old["issues"])
    assert states_after(night(1, failed=failed)) == ["open", "duplicate", "duplicate"]
    state = IssueState.from_body(github.issues[0]["body"])
    assert (state.first_wheel, state.bisection.first_bad) == ("0.7.0.dev20261202", "0.7.0.dev20261202")
    for number in (2, 3):
        [comment] = [comment for comment in github.comments.values() if comment["issue_url"].endswith(f"/{number}")]
        assert comment["body"].startswith("Duplicate of #1\n")

    assert states_after(night(2, passed=[HOST, OWN])) == ["open", "duplicate", "duplicate"]
    assert states_after(night(3, passed=[SOURCE])) == ["completed", "duplicate", "duplicate"]
    assert states_after(night(4, failed=[OWN])) == ["reopened", "duplicate", "duplicate"]


def test_an_old_issue_goes_on_when_only_another_stage_sees_it(old, github, repository, night, states_after):
    add_issues(github, old["issues"][:1])
    tonight = night(1, failed=[OWN])
    assert tonight.failures[0].ids & ids_in(tonight, bisected_causes(repository))
    assert states_after(tonight) == ["open"]
    assert "last with FlashInfer 0.7.0.dev20270101" in github.issues[0]["body"]


def test_a_night_without_a_baseline_opens_no_second_issue(night, states_after):
    assert states_after(night(1, failed=[OWN])) == ["open"]
    assert states_after(night(2, failed=[HOST], baseline=None)) == ["open"]


def test_the_history_has_one_unbroken_cause(old, night, tmp_path):
    later = [night(1, failed=[OWN]), night(2, failed=EVERY_SHARD), night(3, failed=[HOST], baseline=None)]
    folder = reports.save(tmp_path / "reports", old["report"], *(report.model_dump(mode="json") for report in later))
    [cause] = build_history([folder]).causes
    assert (cause.cause, cause.spells, cause.failed_runs) == (later[0].failures[0].cause, 1, 4)
    assert (cause.first_seen.wheel, cause.status) == ("0.7.0.dev20261202", "open")
