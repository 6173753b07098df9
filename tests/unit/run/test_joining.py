"""Which failures become one entry, and what that entry says."""

import pytest

from ci_tool.base.errors import CannotTest
from ci_tool.report.combining import for_upstream
from ci_tool.report.model import Failure, Report
from ci_tool.run.joining import join
from ci_tool.run.verdict import decide
from harness.reports import DECODE, ROPE, failure

OF_A_CHANGE = {"aliases": ["own"]}


def built_in(**fields):
    return Failure(**failure(ROPE, comparison="regression", advice="Report it.", stages=["rope"]) | fields)


def own(**fields):
    return Failure(**failure(DECODE, comparison="regression", owner="caller", stages=["tests"]) | fields)


@pytest.mark.parametrize(
    ("first", "second", "entries"),
    [
        ({}, {}, 1),
        ({}, {"cause": "c2"}, 2),
        ({"aliases": ["c2"]}, {"cause": "c2"}, 1),
        ({"aliases": ["route"]}, {"cause": "c2", "aliases": ["route"]}, 1),
        ({}, {"comparison": None}, 2),
        ({}, {"comparison": None} | OF_A_CHANGE, 1),
        ({"comparison": "pre-existing"}, {"comparison": None} | OF_A_CHANGE, 2),
        ({}, {"comparison": "pre-existing"} | OF_A_CHANGE, 2),
        ({}, {"comparison": "flaky"} | OF_A_CHANGE, 2),
        ({"comparison": "flaky"}, {"comparison": "flaky", "blocking": False}, 2),
        ({}, {"owner": "infrastructure"}, 2),
        ({"level": "host"}, {"level": "gpu"}, 1),
        ({"level": "emulate"}, {"level": "gpu"} | OF_A_CHANGE, 2),
    ],
)
def test_what_is_joined(first, second, entries):
    assert len(join([built_in(**first), own(**second)])) == entries
    assert len(join([own(**second), built_in(**first)])) == entries


def test_an_entry_has_both_owners_advice_and_the_tests_of_all():
    [entry] = join([own(comparison=None, **OF_A_CHANGE), built_in()])
    assert (entry.owner, entry.comparison, set(entry.tests)) == ("upstream", "regression", {ROPE, DECODE})
    assert [(action.party, action.advice) for action in entry.actions] == [
        ("upstream", "Report it."),
        ("project", "Adapt."),
    ]
    assert [(part.owner, part.comparison) for part in entry.parts] == [("upstream", "regression"), ("caller", None)]


def test_upstream_is_shown_a_built_in_case_even_if_it_owns_the_projects_test_too():
    case = "rope/test_rope.py::test_a"
    [entry] = join([own(owner="upstream", tests=["tests/test_mine.py::test_b"], **OF_A_CHANGE), built_in(tests=[case])])
    assert for_upstream(entry).tests == [case]


def test_entries_are_joined_again_with_their_bisection():
    [entry] = join([built_in(), own()])
    bisected = Failure(**entry.model_dump() | {"bisection": {"first_bad": "0.7.0"}})
    [merged] = join([own(stages=["more"]), bisected])
    assert [part.stages for part in merged.parts] == [["rope"], ["more", "tests"]]
    assert merged.bisection.first_bad == "0.7.0"


def test_joining_does_not_turn_a_fail_into_could_not_test():
    missing = {"category": "missing-dependency", "comparison": None}
    certain = own(owner="environment", **missing)
    guessed = own(owner="unknown", is_guess=True, **missing)
    with pytest.raises(CannotTest):
        decide(Report(failures=[certain]), [])
    [entry] = join([certain, guessed])
    assert not decide(Report(failures=[entry]), []).has_passed
