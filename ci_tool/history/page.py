"""Renders a history as one HTML page, whose main part is a grid of nights by causes."""

import datetime
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_tool.history import summary
from ci_tool.history.model import CauseHistory, History, NightRange, RunInfo
from ci_tool.history.speed_plots import speed_plots
from ci_tool.report import speed
from ci_tool.report.pages.rendering import MARKS, render_template
from ci_tool.report.pages.speed import RESULT_STATES

_TEMPLATE = Path(__file__).with_name("templates") / "history.html"
_LONGEST_GAP_SHOWN = 14  # nights; a longer gap gets a single column
_MOST_CAUSE_ROWS = 100
_RESULT_WORDS = {
    "failed": "failed",
    "passed": "its tests passed",
    "mixed": "failed and passed",
    "unproven": "nothing shown",
}
_EMULATED_PASS_MARK = "◐"
_NO_KERNELS_PASS_MARK = "○"

_RunsByNight = dict[datetime.date, list[RunInfo]]


@dataclass(frozen=True)
class _NightCell:
    """One cell of the grid. With the defaults it is blank."""

    state: str = ""  # its CSS class
    mark: str = ""
    tooltip: str = ""
    span: int = 1  # how many columns a blank cell takes


def render(history: History) -> str:
    """Return the HTML of the whole page."""
    columns = _columns(history)
    runs_by_channel: dict[str, _RunsByNight] = defaultdict(lambda: defaultdict(list))
    for run in history.runs:
        runs_by_channel[run.channel][run.night].append(run)
    verdict_rows = {
        channel: [_verdict_cell(column, runs) for column in columns]
        for channel, runs in sorted(runs_by_channel.items())
    }
    cause_rows = [
        (cause, _cause_row(cause, columns, runs_by_channel[cause.channel]))
        for cause in history.causes[:_MOST_CAUSE_ROWS]
    ]
    return render_template(
        _TEMPLATE,
        history=history,
        summary=summary,
        header_class=_header_class(history),
        columns=columns,
        columns_by_month=Counter(f"{column.first:%b %Y}" for column in columns),
        verdict_rows=verdict_rows,
        cause_rows=cause_rows,
        plots=speed_plots(history),
        result_states=RESULT_STATES,
        speed=speed,
    )


def _header_class(history: History) -> str:
    """Return the CSS class of the headline, which is green only if there is a pin and every cause is surely over."""
    if not history.pin:
        return "error"
    if all(cause.ended and not cause.other_baselines for cause in history.causes):
        return "pass"
    return ""


def _columns(history: History) -> list[NightRange]:
    """Return a column for each night from the first to the last, but only one for each long gap."""
    nights = {run.night for run in history.runs}
    long_gaps = []
    for gap in history.missing:
        if gap.nights > _LONGEST_GAP_SHOWN:
            long_gaps.append(gap)
        else:
            nights.update(gap.first + datetime.timedelta(days=days) for days in range(gap.nights))
    columns = [NightRange(first=night, last=night) for night in nights]
    return sorted(columns + long_gaps, key=lambda column: column.first)


def _verdict_cell(column: NightRange, runs_by_night: _RunsByNight) -> _NightCell:
    """Return the cell for one channel's runs of a night. A failure outweighs a pass, and a pass an error."""
    runs = runs_by_night.get(column.first)
    if not runs:
        return _missing_cell(column)
    tooltip = "\n".join([f"{column.first}:", *map(summary.describe_run, runs)])
    if any(run.verdict == "fail" for run in runs):
        return _NightCell("fail", MARKS["fail"], tooltip)
    passes = [run for run in runs if run.verdict == "pass"]
    if passes:
        return _NightCell("pass", _pass_mark(passes), tooltip)
    return _NightCell("error", MARKS["error"], tooltip)


def _pass_mark(passes: Sequence[RunInfo]) -> str:
    """Return the sign that tells where the kernels of a night's best pass ran."""
    if any(run.kernels_run for run in passes):
        return MARKS["pass"]
    if any(run.kernels_emulated for run in passes):
        return _EMULATED_PASS_MARK
    return _NO_KERNELS_PASS_MARK


def _cause_row(cause: CauseHistory, columns: Sequence[NightRange], runs_by_night: _RunsByNight) -> list[_NightCell]:
    """Return the cells of one cause. Neighbouring blank cells are joined, to keep the page small."""
    row = []
    for is_blank, neighbours in itertools.groupby(columns, lambda column: _is_blank(cause, column.first)):
        if is_blank:
            row.append(_NightCell(span=len(list(neighbours))))
        else:
            row += [_cause_cell(cause, column, runs_by_night) for column in neighbours]
    return row


def _is_blank(cause: CauseHistory, night: datetime.date) -> bool:
    """Return whether a night is before the cause first began, or after its end with nothing to show."""
    if night < min(cause.first_seen.night, cause.began.night):
        return True
    is_after_the_end = cause.ended is not None and night > cause.ended.night
    return is_after_the_end and cause.nights.get(night, "passed") == "passed"


def _cause_cell(cause: CauseHistory, column: NightRange, runs_by_night: _RunsByNight) -> _NightCell:
    night = column.first
    if night not in runs_by_night:
        return _missing_cell(column)
    result = cause.nights.get(night, "unproven")
    return _NightCell(result, MARKS[result], f"{night}: {_RESULT_WORDS[result]}")


def _missing_cell(column: NightRange) -> _NightCell:
    return _NightCell("missing", MARKS["missing"], f"{summary.describe_range(column)}: no report")
