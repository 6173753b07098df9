"""Prints a report, or the result of a bisection, as one screen of text."""

import itertools
import textwrap
from pathlib import Path

from rich.console import Console

from ci_tool.base.text import plural
from ci_tool.report import summary
from ci_tool.report.level_summary import bisection_caveat, caveat, where_seen
from ci_tool.report.model import Bisection, BisectStep, Failure, Report, level_named
from ci_tool.report.suggested_waiver import waiver_line

_MOST_CAUSES = 5
_MOST_CONFLICTS = 5
_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "error": "bold yellow"}
_TEXT_COLUMN = 12  # where the text of a labelled row begins
_NARROWEST_TEXT = 40
_NARROWEST_FOR_COLUMNS = 80
_BETWEEN_COLUMNS = " | "


class _Screen(Console):
    """A console that prints text as it is, and can print labelled rows."""

    def __init__(self) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def row(self, label: str, text: str, *, wrap: bool = True) -> None:
        """Print a label, and beside it the text."""
        text = text.replace("##[", "## [")  # GitHub Actions takes that for a command, wherever it stands in a line
        if wrap and self.is_terminal:
            width = max(self.width - _TEXT_COLUMN, _NARROWEST_TEXT)
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        else:
            # A CI log wraps by itself, and is searched by line.
            lines = [" ".join(text.splitlines())]
        line_break = "\n" + " " * _TEXT_COLUMN
        self.print(f"  {label}".ljust(_TEXT_COLUMN) + line_break.join(lines))

    def rows(self, facts: list[summary.FactLine]) -> None:
        for label, text in facts:
            self.row(label, text)

    @property
    def has_room_for_columns(self) -> bool:
        """Whether a person reads it in a wide enough window. A CI log is searched by line."""
        return self.is_terminal and self.width >= _NARROWEST_FOR_COLUMNS

    def columns(self, label: str, left: summary.FactLine, right: summary.FactLine) -> None:
        """Print a label, and beside it two texts under their titles."""
        width = (self.width - _TEXT_COLUMN - len(_BETWEEN_COLUMNS)) // 2
        wrapped = [[title, *textwrap.wrap(text, width, break_on_hyphens=False)] for title, text in (left, right)]
        for left_line, right_line in itertools.zip_longest(*wrapped, fillvalue=""):
            self.row(label, f"{left_line:<{width}}{_BETWEEN_COLUMNS}{right_line}".rstrip(), wrap=False)
            label = ""


def show(report: Report, folder: Path | None) -> None:
    """Print the verdict, the facts and the first causes. `folder` is where the report's files are, if anywhere."""
    screen = _Screen()
    screen.print()
    screen.print(summary.headline(report), style=_VERDICT_STYLES[report.verdict])
    sentence = caveat(report)
    if sentence:
        screen.print(sentence)
    screen.rows(summary.facts(report, most_conflicts=_MOST_CONFLICTS))

    for failure in report.failures[:_MOST_CAUSES]:
        _show_cause(screen, failure, report)
        if folder and failure.bug_report:
            screen.row("bug", f"a report to paste into FlashInfer's tracker is in {folder}/{failure.bug_report}")
        _show_waiver(screen, failure, report)

    screen.print()
    if len(report.failures) > _MOST_CAUSES:
        screen.row("more", "; ".join(map(summary.cause_title, report.failures[_MOST_CAUSES:])))
    if report.steps:
        screen.row("time", summary.timing(report))
    if folder:
        screen.row("report", f"{folder}/report.json, report.html, report.md, junit.xml, logs/")


def _show_cause(screen: _Screen, failure: Failure, report: Report) -> None:
    screen.print()
    screen.print(summary.cause_title(failure), style="bold")
    was_shown_as_the_error = report.error is not None and report.error.message == failure.evidence
    if not was_shown_as_the_error:
        screen.row("evidence", failure.evidence)
        if failure.frame:
            screen.row("at", failure.frame)
        if failure.tests:
            screen.row("tests", summary.first_few(failure.tests))
        level = where_seen(failure, report)
        if level:
            screen.row("seen", level)
        if failure.comparison_note:
            screen.row("compared", failure.comparison_note)
        _show_advice(screen, failure)
    screen.rows(summary.bisection(failure.bisection))
    screen.row("repro", failure.repro, wrap=False)  # on one line, so that it can be copied


def _show_advice(screen: _Screen, failure: Failure) -> None:
    columns = summary.side_by_side(failure)
    if columns and screen.has_room_for_columns:
        screen.columns("advice", *columns)
    else:
        screen.rows(summary.advice(failure))


def _show_waiver(screen: _Screen, failure: Failure, report: Report) -> None:
    line = waiver_line(failure, report)
    reason = summary.lack_of_a_waiver(failure)
    if line:
        screen.row("waiver", "add this line to waivers.yaml:")
        screen.print(line)  # with no label before it and no break in it, so that it can be copied whole
    elif reason:
        screen.row("waiver", reason)


def show_bisection(bisection: Bisection, folder: Path) -> None:
    """Print what was searched for, how each wheel was judged, and the first bad one."""
    screen = _Screen()
    screen.print()
    if bisection.category:
        title = f"Bisected {bisection.category} over {plural(bisection.wheels, 'wheel')}"
        if bisection.level:
            title += f", at level {bisection.level}"
        screen.print(title, style="bold")
        sentence = bisection_caveat(bisection)
        if sentence:
            screen.print(sentence)
        screen.row("evidence", bisection.evidence or "")
    for step in bisection.steps:
        screen.row(step.result, _describe_step(step, bisection))
    screen.print()
    screen.rows(summary.bisection(bisection))
    screen.row("reports", f"{folder}/")


def _describe_step(step: BisectStep, bisection: Bisection) -> str:
    text = step.version
    if step.level and step.level != bisection.level:
        text += f" at level {step.level}"
        if step.numbers_checked and level_named(step.level).emulates:
            text += ", with sm_80 kernels on an emulator"
    if step.reason:
        text += f": {step.reason}"
    return text
