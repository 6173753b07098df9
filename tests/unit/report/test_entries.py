"""The order of a report's entries, their examples, their waivers, and how both parties' actions are drawn."""

from pathlib import Path

import pytest

from ci_tool.base.yaml_document import InMemoryFile
from ci_tool.config.waivers import WaiverScope, load_waivers
from ci_tool.report import markdown, summary, terminal
from ci_tool.report.combining import combined, for_upstream, in_order
from ci_tool.report.model import Failure, Report
from ci_tool.report.pages import run as page
from ci_tool.report.suggested_waiver import waiver_line
from harness import reports

CASES = ["rope/test_rope.py::test_a[1]", "rope/test_rope.py::test_a[2]"]
OWN = "tests/test_mine.py::test_b"
IDS = ["0123456789ab", "123456789012"]


def failure(*tests, **fields):
    return Failure(**reports.failure(*tests, **fields))


def red_night(cause, **fields):
    return Report(**reports.report(5, cause.model_dump(), **fields))


def test_blocking_entries_come_first_and_among_them_the_projects_own():
    expected = [
        failure(OWN, *CASES),
        failure("./rope/test_rope.py::test_a"),
        failure("rope/test_of_the_project.py::test_a"),
        failure(),
        failure(*CASES),
        failure(CASES[0]),
        failure(OWN, blocking=False),
    ]
    assert in_order([expected[position] for position in (6, 5, 4, 3, 1, 2, 0)]) == expected


def test_the_project_gets_its_own_example_and_upstream_a_built_in_one():
    built_in = failure(*CASES, repro="theirs", stack="their stack", waiver_causes=IDS[:1])
    own = failure(OWN, repro="ours", stack="our stack", waiver_causes=IDS[1:])
    # As a merge of stored reports does it, which adds a further shard.
    stored = Failure.model_validate_json(combined([built_in, own]).model_dump_json())
    entry = combined([own, stored])
    assert (entry.tests, entry.repro, sorted(entry.waiver_causes)) == ([OWN, *CASES], "ours", IDS)
    for shown in (for_upstream(entry), for_upstream(entry.model_copy(update={"parts": [built_in, own]}))):
        assert (shown.tests, shown.repro, shown.stack) == (CASES, "theirs", "their stack")


def test_an_entry_has_no_waiver_if_one_of_its_members_has_none():
    entry = combined([failure(OWN, waiver_causes=IDS), failure(*CASES, why_no_waiver="no test ran")])
    assert (waiver_line(entry, red_night(entry)), entry.why_no_waiver) == (None, "no test ran")


@pytest.mark.parametrize(
    ("tested", "fields", "covered", "not_covered"),
    [
        ("0.7.0", {}, [], ["0.7.0.post1", "0.7.1", "0.7.1.dev20250106"]),
        ("0.10+cu130", {}, [], ["0.1"]),
        (
            "0.7.0.dev20250105+cu130",
            {},
            ["0.7.0.dev20250119"],
            ["0.7.0", "0.7.0.dev20250104", "0.7.0.dev20250120", "0.7.1.dev20250106"],
        ),
        ("0.7.0.dev20260101", {}, [], ["0.7.0.dev20260102"]),
        ("0.7.0.dev20250105", {"is_guess": True}, [], ["0.7.0.dev20250106"]),
        ("0.7.0.dev20250105", {"category": "unknown"}, [], ["0.7.0.dev20250106"]),
    ],
)
def test_a_waiver_is_for_few_wheels_and_two_weeks(tested, fields, covered, not_covered):
    cause = failure("a.py::test_é: #x[*, '}']", waiver_causes=IDS, **fields)
    line = waiver_line(cause, red_night(cause, wheel=tested))
    [waiver] = load_waivers([InMemoryFile(Path("waivers.yaml"), f"waivers:\n{line}")], [])
    assert (list(waiver.cause), str(waiver.expires)) == (IDS, reports.night(19))
    wheels = [tested, *covered, *not_covered]
    assert [wheel for wheel in wheels if waiver.applies_to(WaiverScope(wheel, [], None))] == [tested, *covered]


@pytest.mark.parametrize(("named", "advice"), [(IDS[0], "Replace it"), (IDS[1], "Remove it")])
def test_a_waiver_that_covers_nothing_is_told_from_one_with_the_id_of_a_heading(named, advice):
    use = {"where": "w:1", "cause": [named], "test": "*", "category": "*", "reason": "r", "expires": "2999-01-01"}
    report = red_night(failure(OWN, cause=IDS[0]), waivers=[use | {"status": "unproven"}])
    assert advice in dict(summary.facts(report))["waiver"]


def test_both_parties_actions_stand_side_by_side(capsys, monkeypatch):
    actions = [
        {"party": "upstream", "advice": "Restore <it> | now."},
        {"party": "project", "advice": "Port it.", "lines": ["a.py:2"]},
    ]
    report = red_night(failure(OWN, actions=actions))
    assert r"| Restore \<it\> \| now. | Port it. See a.py:2. |" in markdown.render(report)
    assert "Restore &lt;it&gt; | now.</div><div><h4>What the project can do</h4>Port it." in page.render(report)
    terminal.show(report, None)
    assert "  upstream  Restore <it> | now.\n  project   Port it. See a.py:2.\n" in capsys.readouterr().out
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    terminal.show(report, None)
    assert f"{'Restore <it> | now.':<32} | Port it. See a.py:2.\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("frame", "subject"), [("app/layer.py:3", "app/layer.py"), (f"{'folder/' * 9}layer.py:3", "layer.py")]
)
def test_a_waivers_reason_names_a_whole_path_or_only_the_file(frame, subject):
    cause = failure(cause=IDS[0], waiver_causes=IDS[:1], frame=frame)
    assert waiver_line(cause, red_night(cause)).endswith(f"reason: api-break in {subject}}}")
