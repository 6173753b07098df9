"""What a comparison with the good end says about a wheel, and which of the bad end's failures is followed."""

import pytest

from ci_tool.bisect.bad_end import choose_failure
from ci_tool.bisect.slowdown import answer_by_speed
from ci_tool.bisect.trials import tests_by_job as chosen_tests
from ci_tool.report.model import ErrorInfo, Failure, Measurement, Report, SpeedComparison, TestResult, WheelInfo

SMALL, LARGE = TESTS = ["t.py::test_a[1]", "t.py::test_a[2]"]


def timing(result, ratio=1.0, name="plan", quantity="host-time"):
    figures = {"low": ratio - 0.02, "high": ratio + 0.02, "threshold": 0.1, "smallest_change": 0.3, "processes": 4}
    comparison = result and SpeedComparison(result=result, ratio=ratio, **figures)
    return Measurement(name=name, quantity=quantity, unit="seconds", value=ratio, comparison=comparison)


def failure(cause="aaaaaaa", category="slowdown", tests=TESTS, **fields):
    texts = {"owner": "upstream", "evidence": "it broke", "advice": "", "repro": ""}
    return Failure(cause=cause, category=category, tests=tests, **texts | fields)


def report(small, large, outcome="passed", **fields):
    pairs = [(SMALL, small), (LARGE, large)]
    return Report(
        tests=[TestResult(id=id_, stage="job", outcome=outcome, measurements=m) for id_, m in pairs], **fields
    )


SLOWDOWN = failure(measurement=timing("slowdown", 1.25))
FINE = [timing("within-threshold", 1.03)]
OTHER_WORKLOAD = timing("slowdown", 2, name="run")


@pytest.mark.parametrize(
    ("trial", "expected", "phrase"),
    [
        (Report(failures=[failure(tests=[LARGE], measurement=timing("slowdown", 9))]), "bad", "9.00 times"),
        (report([timing("faster", 0.5)], FINE), "good", "takes 1.03 times as long as on the good end (1.01 to 1.05)"),
        (
            report([OTHER_WORKLOAD, *FINE], FINE, "failed", failures=[failure("bbbbbbb", measurement=OTHER_WORKLOAD)]),
            "good",
            "1.03 times",
        ),
        (report(FINE, [timing("could-not-tell")]), "skip", "could not tell, and only a slowdown of 30%"),
        # A pass, another workload and another quantity say nothing about this one.
        (report(FINE, []), "skip", "plan was not compared"),
        (report(FINE, [timing(None)]), "skip", "plan was not compared"),
        (report(FINE, [timing("faster", name="run")]), "skip", "plan was not compared"),
        (report(FINE, [timing("faster", quantity="kernel-time")]), "skip", "plan was not compared"),
        (report([], [], "failed", failures=[failure("bbbbbbb", "crash")]), "skip", "it fails otherwise, with crash"),
        (Report(error=ErrorInfo(message="the disk is full", hint="")), "skip", "not compared: the disk is full"),
    ],
)
def test_a_wheel_is_good_only_if_the_very_workload_is_known_to_be_fast(trial, expected, phrase):
    judgement = answer_by_speed(SLOWDOWN, TESTS, trial)
    assert judgement.answer == expected
    assert phrase in judgement.reason


def test_a_slowdowns_tests_run_alone():
    assert chosen_tests(SLOWDOWN, [SMALL], report([], [], "failed")) == {"job": (SMALL,)}


OLD = failure("bbbbbbb", "crash", comparison="pre-existing")
NEW = failure("ccccccc", "api-break", comparison="regression")


@pytest.mark.parametrize(
    ("failures", "wanted", "expected"),
    [([OLD, NEW, SLOWDOWN], None, SLOWDOWN), ([OLD, NEW, SLOWDOWN], "api-break", NEW), ([OLD, NEW], None, NEW)],
)
def test_which_failure_is_followed(failures, wanted, expected):
    bad_end = Report(candidate=WheelInfo(version="2", url="file:///new.whl"), failures=failures)
    assert choose_failure(bad_end, wanted).cause == expected.cause
