"""When a tracking issue opens, changes and closes. The reports are made up."""

import random

import pytest

from ci_tool.github.tracking import bisected_causes, track
from ci_tool.report.model import Report
from harness import reports
from harness.reports import timed, timing

# The later night has the lower version, as happens when upstream goes back to another branch.
FIRST_NIGHTLY = "0.7.0.dev20261210"
LATER_NIGHTLY = "0.6.9.dev20261211"


def workflow_report(
    outcome,
    *,
    version=LATER_NIGHTLY,
    gpu="H100",
    level="gpu",
    stage="S",
    tests=("a.py::test_a[x]",),
    skipped_tests=(),
    missing_stages=(),
    **failure_fields,
):
    """Make the merged report of one shard, in which all the `tests` have this outcome."""
    verdict = "pass"
    failures = []
    if outcome == "failed":
        verdict = "fail"
        failures = [reports.failure(*tests, shards=["S-1"], evidence="`@team`", **failure_fields)]
    shard = {"index": 1, "count": 1, "gpu": gpu}
    shards = [shard | {"name": "S-1", "stage": stage, "level": level, "verdict": verdict}]
    shards += [shard | {"name": "M-1", "stage": name} for name in missing_stages]
    outcomes = dict.fromkeys(tests, outcome) | dict.fromkeys(skipped_tests, "skipped")
    return Report(
        candidate={"version": version, "url": ""},
        shards=shards,
        tests=[{"id": test, "stage": "S-1", "outcome": test_outcome} for test, test_outcome in outcomes.items()],
        failures=failures,
    )


def many_tests(count, id_bits):
    """Make the ids of one function's cases, which are too random to compress."""
    generator = random.Random(1)
    return [f"a.py::test_a[{generator.getrandbits(id_bits):x}]" for _ in range(count)]


@pytest.fixture
def night(github, repository):
    """Tracks a `workflow_report`, and returns the state of every issue."""

    def night(outcome, **details):
        track(workflow_report(outcome, **details), repository, "https://github.invalid/run")
        return [issue["state"] for issue in github.issues]

    return night


@pytest.mark.parametrize(
    ("outcome", "difference"),
    [
        ("passed", {"version": "0.8.0"}),
        ("passed", {"version": "0.9.0.dev20261209"}),
        ("passed", {"gpu": "A30"}),
        ("passed", {"stage": "Other", "missing_stages": ["S"]}),
        ("passed", {"level": "host"}),
        ("passed", {"tests": ["a.py::test_a[y]"]}),
        ("skipped", {}),
        ("waived", {}),
        ("needs-gpu", {}),
        ("not-run", {}),
    ],
)
def test_only_the_same_tests_in_the_same_place_close_it(night, outcome, difference):
    assert night("failed", version=FIRST_NIGHTLY) == ["open"]
    assert night(outcome, **difference) == ["open"]
    assert night("passed") == ["closed"]


def test_a_failure_on_the_emulator_is_closed_by_a_pass_there(night):
    assert night("failed", version=FIRST_NIGHTLY, gpu=None, level="emulate") == ["open"]
    assert night("passed", gpu=None, level="emulate") == ["closed"]


def test_one_issue_for_a_cause_wherever_it_is_seen(night, github):
    night("failed", version=FIRST_NIGHTLY, gpu="H100", level="host")
    assert night("failed", gpu="A30") == ["open"]
    assert night("passed", gpu="H100") == ["open"]
    [issue] = github.issues
    assert "| A30 |" in issue["body"]
    assert "| H100 |" not in issue["body"]
    assert github.comments == {}, "an update notifies nobody"
    assert night("passed", gpu="A30") == ["closed"]


def test_an_issue_that_has_only_the_label_is_left_alone(night, github):
    github.add_issue("Someone's own", labels=["ci-tool"])
    assert night("failed") == ["open", "open"]
    assert night("passed") == ["open", "closed"]


def test_a_cause_that_returns_reopens_its_issue_and_keeps_its_first_wheel(night, github):
    night("failed", version=FIRST_NIGHTLY)
    assert night("passed") == ["closed"]
    assert night("failed") == ["open"]
    opening = github.issues[0]["body"].partition("\n")[0]
    assert opening.startswith("First seen")
    assert FIRST_NIGHTLY in opening


def test_an_issue_that_is_not_planned_stays_closed_and_hides_no_other_cause(night, github):
    night("failed")
    github.issues[0].update(state="closed", state_reason="not_planned")
    assert night("failed") == ["closed"]
    assert night("failed", cause="c2") == ["closed", "open"]


def test_a_title_mentions_nobody(night, github):
    night("failed")
    assert "`@\u200bteam`" in github.issues[0]["title"]


def test_ten_thousand_tests_fit_into_an_issue(night):
    tests = many_tests(10_000, id_bits=64)
    assert night("failed", tests=tests) == ["open"]
    assert night("passed", tests=tests) == ["closed"]


def test_a_function_that_stands_for_too_many_tests_has_to_pass_whole(night):
    tests = many_tests(1000, id_bits=256)
    night("failed", tests=tests)
    assert night("passed", tests=tests[:1], skipped_tests=tests[1:]) == ["open"]


@pytest.mark.parametrize(("untested", "causes"), [([], ["c1"]), (["0.7.0.dev20261209"], [])])
def test_a_cause_is_not_bisected_again_once_its_first_bad_wheel_is_certain(night, repository, untested, causes):
    night("failed", bisection={"last_good": "0.7.0.dev20261208", "first_bad": LATER_NIGHTLY, "untested": untested})
    night("failed")
    assert bisected_causes(repository) == causes


def test_a_run_opens_ten_issues_at_most(github, repository):
    failures = [reports.failure(f"a.py::test_{number}", cause=f"c{number}") for number in range(12)]
    messages = track(Report(**reports.report(1, *failures)), repository, "https://github.invalid/run")
    assert len(github.issues) == 10
    assert messages[-1] == "No issue yet for 2 more causes"


@pytest.fixture
def run(repository):
    """Tracks the Actions run of this id, in which the one test fails or passes on the nightly of this number."""

    def run(run_id, *, fails, wheel, cause="c1", **report_fields):
        failures = [reports.failure(reports.ROPE, cause=cause)] if fails else []
        report = Report(**reports.report(9, *failures, wheel=reports.nightly(wheel), **report_fields))
        track(report, repository, f"https://github.invalid/actions/runs/{run_id}")

    return run


@pytest.mark.parametrize("newer_fails", [True, False])
@pytest.mark.parametrize("older_fails", [True, False])
@pytest.mark.parametrize(
    "older",
    [
        pytest.param({"run_id": 1, "wheel": 1, "hour": 9}, id="an old night again"),
        pytest.param({"run_id": 3, "wheel": 1, "hour": 9}, id="an old wheel in a new run"),
        pytest.param({"run_id": 1, "wheel": 2, "hour": 9}, id="an old commit on the same wheel"),
        pytest.param({"run_id": 1, "wheel": 3, "hour": 9}, id="an old commit on a new wheel"),
        pytest.param({"run_id": 2, "wheel": 2, "hour": 6}, id="an earlier attempt"),
    ],
)
def test_an_older_result_changes_nothing(run, github, older, older_fails, newer_fails):
    run(1, fails=True, wheel=1, hour=7)
    run(2, fails=newer_fails, wheel=2, hour=7)
    writes_before = github.writes
    run(fails=older_fails, **older)
    assert github.writes == writes_before


@pytest.mark.parametrize(("run_id", "issue_count"), [(1, 1), (3, 2)])
def test_an_old_wheel_opens_an_issue_only_from_a_new_run(run, github, run_id, issue_count):
    run(2, fails=True, wheel=2)
    run(run_id, fails=True, wheel=1, cause="c2")
    assert len(github.issues) == issue_count


def test_a_later_attempt_and_another_workflow_are_not_older(run, github):
    run(2, fails=True, wheel=1, hour=7, workflow="fast")
    run(2, fails=False, wheel=1, hour=8, workflow="fast")
    assert github.issues[0]["state"] == "closed"
    run(1, fails=True, wheel=1, hour=7, workflow="slow")
    assert github.issues[0]["state"] == "open"


def test_closing_an_issue_keeps_the_notes_in_it(run, github):
    run(1, fails=True, wheel=1)
    [issue] = github.issues
    issue["body"] += "\r\n\r\nAnn is on it."
    run(2, fails=False, wheel=2)
    assert issue["state"] == "closed"
    assert "Ann is on it." in issue["body"]
    assert issue["body"].count("ci-tool-cause") == 1


@pytest.fixture
def track_all(github, repository):
    """Tracks some reports in turn, and returns the only issue, with the texts of its comments."""

    def track_all(*runs):
        for run in runs:
            track(Report.model_validate(run), repository, "https://github.invalid/run")
        [issue] = github.issues
        return issue, [comment.body for comment in repository.comments(issue["number"])]

    return track_all


def test_a_slowdown_stays_open_and_quiet_until_it_is_ruled_out(track_all):
    issue, comments = track_all(
        timed(1, timing("slowdown")),
        timed(2, timing("slowdown", ratio=1.27)),
        reports.report(3),
        timed(4, timing("could-not-tell")),
    )
    assert (issue["state"], comments) == ("open", [])
    assert issue["title"] == "FlashInfer slowdown: kernel-time of plan (test_k.py::test_paged)"
    assert "| 127 µs against 100 µs | 1.27 times as long (1.21 to 1.29) |" in issue["body"]
    issue, [comment] = track_all(timed(5, timing("within-threshold")))
    assert issue["state"] == "closed"
    assert comment.startswith("Against 0.6.0, its workload is within the threshold or faster with")


def test_a_new_baseline_closes_a_slowdown_without_calling_it_fixed(track_all):
    issue, [comment] = track_all(timed(1, timing("slowdown")), timed(2, timing("within-threshold"), against="0.7.0"))
    assert issue["state"] == "closed"
    assert "no proof of a fix: the baseline has changed from 0.6.0 to 0.7.0" in comment
    # A second slowdown is judged by its own baseline.
    _, comments = track_all(timed(3, timing("slowdown"), against="0.7.0"), timed(4, timing("faster"), against="0.7.0"))
    assert comments[-1].startswith("Against 0.7.0,")


def test_a_slowdown_whose_tests_do_not_fit_the_issue_is_not_closed_by_its_stage(track_all, monkeypatch):
    monkeypatch.setattr("ci_tool.github.issue_state._LONGEST_PACKED", 1)
    issue, _ = track_all(timed(1, timing("slowdown")), reports.report(2))
    assert issue["state"] == "open"
