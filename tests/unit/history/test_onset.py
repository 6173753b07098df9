"""A bisection dates a cause, and rules out the wheels that it implicates."""

from pathlib import Path

import pytest

from ci_tool.history import page, summary
from harness.reports import DECODE, ROPE, failure, night, nightly, report

ONLY_DECODE = {DECODE: "passed"}


def bisected(last_good, first_bad, untested=()):
    search = {
        "last_good": nightly(last_good),
        "first_bad": nightly(first_bad),
        "untested": list(map(nightly, untested)),
    }
    return failure(ROPE, bisection=search)


@pytest.mark.parametrize(
    ("runs", "began"),
    [
        pytest.param([report(6, bisected(2, 3)), report(7, failure(ROPE))], 3, id="on the first red night"),
        pytest.param([report(6, failure(ROPE)), report(7, bisected(2, 3))], 3, id="on a later night"),
        pytest.param([report(6, bisected(2, 4, [3])), report(7, bisected(2, 3))], 3, id="narrowed later"),
        pytest.param([report(6, failure(ROPE)), report(8, bisected(6, 7))], 6, id="newer than a failure"),
        pytest.param([report(3, bisected(1, 2)), report(4), report(7, failure(ROPE))], 7, id="of an earlier spell"),
        pytest.param([report(3, failure(ROPE)), report(4), report(7, bisected(1, 2))], 7, id="finds an earlier spell"),
        pytest.param([report(3, bisected(1, 2)), report(4), report(7, bisected(4, 5))], 5, id="of each spell"),
        pytest.param([report(6, failure(ROPE, bisection={"first_bad": nightly(2)}))], 6, id="without a good end"),
    ],
)
def test_a_spell_begins_with_its_first_bad_wheel(history_of, runs, began):
    [cause] = history_of(*runs).causes
    assert (str(cause.began.night), cause.began.wheel) == (night(began), nightly(began))


def test_every_form_tells_the_first_bad_wheel_from_the_first_red_night(history_of):
    history = history_of(report(6, bisected(2, 3)))
    text = f"{night(3)} with {nightly(3)} (by bisection, after {nightly(2)}; a run first failed {night(6)}"
    assert text in summary.terminal_text(history, Path())
    assert text in page.render(history)
    [cause] = history.model_dump(mode="json")["causes"]
    assert (cause["lasted_nights"], cause["first_failed"]["night"]) == (4, night(6))


def test_a_release_has_no_date_of_its_own(history_of):
    history = history_of(report(6, failure(ROPE, bisection={"last_good": "0.5", "first_bad": "0.6"}), wheel="0.7"))
    assert "began with 0.6 (by bisection" in summary.terminal_text(history, Path())


@pytest.mark.parametrize(
    ("later", "pinned"),
    [
        pytest.param([report(6, failure(ROPE))], 4, id="no bisection"),
        pytest.param([report(6, bisected(2, 3))], 2, id="a wheel after the first bad one"),
        pytest.param([report(6, bisected(3, 5, [4]))], 2, id="a wheel that could not be judged"),
        pytest.param([report(6, bisected(4, 5))], 4, id="the last good wheel"),
        pytest.param([report(6, bisected(2, 3)), report(7, wheel=nightly(4))], 4, id="it has passed the test since"),
    ],
)
def test_the_pin_is_not_a_wheel_that_a_bisection_implicates(history_of, later, pinned):
    history = history_of(report(2, tests=ONLY_DECODE), report(4, tests=ONLY_DECODE), *later)
    assert history.pin.version == nightly(pinned)
