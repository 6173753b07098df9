"""What a history makes of slowdowns and ratios. The reports are made up."""

import json
from pathlib import Path

import pytest

from ci_tool.history import summary
from harness.reports import DECODE, ROPE, failure, night, nightly, report, timed, timing

SLOWER = timing("slowdown")
WITHIN = timing("within-threshold")


@pytest.mark.parametrize(
    ("later", "is_over"),
    [
        (report(2), False),
        (timed(2, timing("could-not-tell")), False),
        (timed(2, timing(None)), False),
        (timed(2, timing("within-threshold", "run")), False),
        (timed(2, timing("within-threshold", quantity="host-time")), False),
        (timed(2, WITHIN, level="host"), False),
        (timed(2, WITHIN, verdict="error"), False),
        (timed(2, WITHIN), True),
        (timed(2, timing("faster")), True),
        (timed(2, WITHIN, timing("could-not-tell", "run")), True),
    ],
)
def test_only_a_timing_of_the_workload_ends_a_slowdown(history_of, later, is_over):
    history = history_of(timed(1, SLOWER), later)
    [cause] = history.causes
    assert cause.status == ("over" if is_over else "unproven")
    assert (history.pin is not None) == is_over
    assert history.flaky == []


@pytest.mark.parametrize(("level", "status"), [("host", "over"), ("emulate", "unproven"), ("gpu", "unproven")])
def test_each_level_times_something_else_on_the_host(history_of, level, status):
    first = timed(1, timing("slowdown", quantity="host-time"), level="host")
    [cause] = history_of(first, timed(2, timing("faster", quantity="host-time"), level=level)).causes
    assert cause.status == status


def test_the_workloads_of_one_test_end_separately(history_of):
    run = timing("slowdown", "run")
    history = history_of(timed(1, SLOWER, run), timed(2, WITHIN, run))
    assert {cause.cause: cause.status for cause in history.causes} == {"slow-plan": "over", "slow-run": "open"}


def test_a_slowdown_ends_long_after_it_was_last_followed(history_of):
    history = history_of(timed(1, SLOWER), *map(report, range(2, 55)), timed(55, WITHIN), report(56))
    assert str(history.causes[0].ended.night) == night(55)


@pytest.mark.parametrize(("later", "status"), [(report(2), "unproven"), (timed(2, timing("could-not-tell")), "over")])
def test_a_failure_on_repetition_ends_only_when_the_test_is_timed(history_of, later, status):
    [cause] = history_of(report(1, failure(DECODE, shows_when_timed=True)), later).causes
    assert cause.status == status


def test_a_waived_slowdown_is_not_over_but_lets_the_wheel_be_pinned(history_of):
    waived = timed(2, SLOWER) | {"verdict": "pass", "failures": []}
    waived["tests"][1]["outcome"] = "waived"
    history = history_of(timed(1, SLOWER), waived)
    assert (history.causes[0].status, history.pin.version) == ("unproven", nightly(2))


def test_a_new_baseline_is_no_proof_of_a_fix(history_of):
    runs = [timed(1, SLOWER), timed(2, WITHIN, against="0.7.0")]
    history = history_of(*runs)
    [cause] = history.causes
    assert (cause.status, cause.baseline, cause.other_baselines) == ("over", "0.6.0", ["0.7.0"])
    assert "no proof of a fix: the baseline has changed from 0.6.0 to 0.7.0" in dict(summary.facts(history))["slowdown"]
    assert history_of(*runs, timed(3, WITHIN)).causes[0].other_baselines == []


@pytest.mark.parametrize(("against", "is_pinned"), [("0.6.0", True), ("0.6.9", False)])
def test_a_wheel_that_was_slower_is_cleared_only_against_the_same_baseline(history_of, against, is_pinned):
    history = history_of(timed(1, SLOWER, wheel="0.7.0"), timed(2, WITHIN, wheel="0.7.0", against=against))
    assert (history.pin is not None) == is_pinned


def test_the_ratios_are_listed_by_night_without_any_time(history_of):
    history = history_of(
        timed(1, WITHIN, timing(None, "new")),
        report(2, failure(ROPE)),
        timed(3, timing("could-not-tell"), against="0.6.1"),
        timed(3, timing("faster", quantity="host-time"), level="host", hour=9),
    )
    on_a_gpu, on_the_host = json.loads(history.model_dump_json())["speed"]
    assert (on_a_gpu["stage"], on_a_gpu["test"], on_a_gpu["name"], on_the_host["level"]) == (
        "k",
        DECODE,
        "plan",
        "host",
    )
    figures = {"ratio": 1.01, "low": 0.98, "high": 1.04, "threshold": 0.1, "smallest_change": pytest.approx(0.04)}
    first, second = on_a_gpu["nights"]
    assert (
        first == {"night": night(1), "wheel": nightly(1), "baseline": "0.6.0", "result": "within-threshold"} | figures
    )
    assert (second["night"], second["baseline"]) == (night(3), "0.6.1")
    assert (
        f"{night(3)}: could not tell, 1.05 times as long (0.80 to 1.38), {nightly(3)} against 0.6.1; "
        "the smallest change that it could have seen is 38%"
    ) in summary.terminal_text(history, Path("page.html"))
