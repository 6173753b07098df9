"""The headline of a report."""

import pytest

from ci_tool.report import summary
from ci_tool.report.model import Report
from harness.reports import ROPE, failure, merged_by_level, report
from harness.tool import EMULATED

CALLERS_FAULT = failure(ROPE, owner="caller", evidence="KeyError: 'x'")


@pytest.mark.parametrize(
    ("failures", "fields", "headline"),
    [
        ([], {}, "PASS: FlashInfer 1.0 passed"),
        ([], {"partial": ["no H100"]}, "PASS (Partly Tested): FlashInfer 1.0 passed"),
        ([], {"verdict": "error", "partial": ["no H100"]}, "ERROR: could not test FlashInfer 1.0"),
        ([], {"verdict": "error", "candidate": None}, "ERROR: could not test FlashInfer"),
        ([failure(ROPE)], {}, "FAIL: FlashInfer 1.0 failed"),
        ([CALLERS_FAULT], {}, "FAIL: tests failed with FlashInfer 1.0"),
        ([CALLERS_FAULT | {"comparison": "regression"}], {}, "FAIL: FlashInfer 1.0 failed"),
        ([CALLERS_FAULT, failure(ROPE, blocking=False)], {}, "FAIL: tests failed with FlashInfer 1.0"),
        (
            [failure(ROPE, blocking=False)],
            {"verdict": "pass"},
            "PASS: FlashInfer 1.0 showed no regression, though tests failed",
        ),
    ],
)
def test_the_headline_blames_the_wheel_only_with_reason(failures, fields, headline):
    assert summary.headline(Report(**report(1, *failures, wheel="1.0", level=None, **fields))) == headline


@pytest.mark.parametrize(
    ("levels", "failed", "ending"),
    [
        (["host", "emulate"], [], "passed at level host (arch 9.0a), and at level emulate (arch 8.0)"),
        (["host", "emulate"], ["host"], "failed at level host (arch 9.0a)"),
        (["emulate", "gpu"], ["emulate"], "failed at level emulate (arch 8.0)"),
        (["emulate", "gpu"], [], "passed at level gpu (arch 9.0a)"),
    ],
)
def test_the_headline_names_the_levels_that_the_verdict_is_about(levels, failed, ending):
    merged = Report(**merged_by_level(dict.fromkeys(levels, 1), failed))
    assert summary.headline(merged).endswith(f"0.7.0.dev20261210 {ending}")


@pytest.mark.parametrize(
    ("levels", "failed", "ending"),
    [
        (["host", "emulate"], [], EMULATED),
        (["host", "emulate"], ["host"], EMULATED),
        (["emulate", "gpu"], ["emulate"], "sm_80 kernels on an emulator, not on a GPU."),
        (["emulate", "gpu"], [], "sm_80 kernels on an emulator, not on a GPU."),
    ],
)
def test_a_short_line_keeps_the_caveat(levels, failed, ending):
    line = summary.one_line(Report(**merged_by_level(dict.fromkeys(levels, 1), failed)), 140)
    assert len(line) <= 140
    assert line.endswith(ending)


@pytest.mark.parametrize(
    ("most", "shown"),
    [(None, ["a", "b", "c"]), (3, ["a", "b", "c"]), (1, ["a", "and 2 more, which the report lists"])],
)
def test_the_conflicts_that_have_no_room_are_counted(most, shown):
    facts = summary.facts(Report(conflicts=["a", "b", "c"]), most_conflicts=most)
    assert [text for label, text in facts if label == "conflict"] == shown
