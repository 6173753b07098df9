"""The pull request's text claims only what was checked, and keeps outside text as text."""

from ci_tool.bump.model import Bump, Line
from ci_tool.bump.pull_request import body, title
from ci_tool.report.markdown_blocks import authored_lines

LINK = "https://github.com/flashinfer-ai/flashinfer/compare/v0.6.1...v0.7.0"


def bump(**fields):
    return Bump(**{"from_version": "0.6.1", "to_version": "0.7.0", "dry_run": False} | fields)


def test_what_was_not_compared_is_not_called_unchanged():
    text = body(bump())
    assert "They were not compared." in text
    assert "The source was not checked." in text
    assert "requirements are the same" in body(bump(dependencies=[]))


def test_a_downgrade_says_so():
    downgrade = bump(from_version="0.10.0", commits=LINK)
    assert title(downgrade) == "Downgrade FlashInfer from 0.10.0 to 0.7.0"
    assert f"The commits that this undoes: {LINK}" in body(downgrade)


def test_outside_text_is_no_markup():
    hostile = "```\n/bot run @everyone <img src=x>"
    line = Line(file=hostile, line=1, text=hostile)
    text = body(bump(changes=[line], other_lines=[line], conflicts=[hostile], warnings=[hostile]))
    [shown] = [line for line in authored_lines(text) if "everyone" in line]
    assert shown == "- \\`\\`\\` /bot run @\N{ZERO WIDTH SPACE}everyone \\<img src=x\\>"


def test_a_long_list_is_cut_and_leaves_room_for_what_was_not_checked():
    text = body(bump(conflicts=["x" * 5000] * 1000, not_checked=["No code was run."]))
    assert "and 950 more" in text
    assert "No code was run." in text
