"""How the forms of a report word a comparison of speed. The reports are made up."""

from xml.etree import ElementTree

import pytest

from ci_tool.report import bug, junit, markdown, speed
from ci_tool.report.model import Report
from harness.reports import DECODE, counted, report, timed, timing


def lines(*measurements, **fields):
    return speed.summarise(Report.model_validate(timed(1, *measurements, **fields)))


def test_a_run_without_the_option_says_nothing_of_speed():
    assert speed.summarise(Report.model_validate(report(1))) == []


def test_each_result_is_counted_and_those_that_matter_are_named():
    results = ["slowdown", "within-threshold", "within-threshold", "faster", "could-not-tell", None]
    totals, slower, unclear, alone = lines(*(timing(result, f"w{n}") for n, result in enumerate(results)))
    assert totals.startswith(
        "5 workloads compared with 0.6.0: 1 slower, 1 could not tell, 2 within the threshold, 1 faster. "
        "The threshold is 10%"
    )
    assert slower == "slower: w0: 1.25 times as long (1.21 to 1.29)"
    assert unclear == (
        "could not tell, which is no claim of equal speed: w4: the smallest change that it could have seen is 38%"
    )
    assert alone == "not compared, for lack of times on the baseline: w5"


@pytest.mark.parametrize(("field", "with_stage"), [("id", False), ("stage", True)])
def test_workloads_of_one_name_are_told_apart(field, with_stage):
    night = timed(1, timing("slowdown"))
    [test] = [test for test in night["tests"] if test["id"] == DECODE]
    night["tests"].append(test | {field: "other", "measurements": [timing("faster")]})
    where = f"{DECODE}, in {test['stage']}" if with_stage else DECODE
    assert f"slower: plan ({where}): 1.25 times as long (1.21 to 1.29)" in speed.summarise(Report.model_validate(night))


@pytest.mark.parametrize(
    ("level", "quantity", "ending"),
    [
        ("host", "host-time", "Python layer, without any kernel's time"),
        ("emulate", "host-time", "Python layer and C++ plan, without any kernel's time"),
        ("gpu", "host-time", "on the host, with any wait for the card"),
        ("gpu", "kernel-time", "on a card, from CUDA events"),
    ],
)
def test_it_says_what_was_timed(level, quantity, ending):
    [totals] = lines(timing("faster", quantity=quantity), level=level)
    assert totals.endswith(ending)


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (counted("instructions", 3000, 1000), "instructions 3,000 against 1,000, ratio 3.00"),
        (counted("memory-traffic", 5, 0), "memory traffic 5 bytes against 0"),
        (counted("peak-memory", 0, 0), "peak memory 0 bytes against 0"),
        (counted("peak-memory", 5, None), "peak memory 5 bytes, not compared"),
    ],
)
def test_counts_are_neither_times_nor_judged(count, text):
    assert lines(count) == [f"counts, which are not judged: plan: {text}"]


def test_long_lists_are_cut_after_the_least_certain():
    _, unclear = lines(*(timing("could-not-tell", "x" * 999, smallest_change=n / 100) for n in range(1, 301)))
    assert "is 300%" in unclear
    assert unclear.endswith("is 297%; and 296 more in report.html")
    assert len(unclear) < 1000


def test_a_slowdown_in_markdown_junit_and_the_bug_report():
    run = Report.model_validate(timed(1, timing("slowdown", "<b>@me|", "host-time"), level="host"))
    as_text = "\\<b\\>@\N{ZERO WIDTH SPACE}me\\|"
    assert f"- **Speed:** slower: {as_text}" in markdown.render(run)
    assert ElementTree.fromstring(junit.render(run)).find(".//failure").get("type") == "slowdown"
    text = bug.render(run.failures[0], run)
    assert "is slower than 0.6.0" in text
    assert f"workload {as_text}, and give the time on the host in FlashInfer's Python layer" in text
    assert "| 0.6.0 | 125 µs against 100 µs | 1.25 times as long (1.21 to 1.29) | 10% | 4 |" in text
    assert "at level host, as on a card of arch 9.0a. No kernel was timed." in text
    assert "Fails" not in text
