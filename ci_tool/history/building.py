"""Builds the history of the reports in some folders."""

import datetime
import itertools
from collections.abc import Sequence
from pathlib import Path

from ci_tool.base.errors import CannotTest
from ci_tool.history.causes import follow_causes
from ci_tool.history.digest import with_current_cause_ids
from ci_tool.history.flaky import flaky_tests
from ci_tool.history.loading import load_runs
from ci_tool.history.model import History, NightRange
from ci_tool.history.pin import choose_pin
from ci_tool.history.speed import follow_workloads

_DAY = datetime.timedelta(days=1)
_MOST_FILES_IN_AN_ERROR = 10


def build_history(folders: Sequence[Path]) -> History:
    """Return the history of all reports below these folders. Raises `CannotTest` if there is none."""
    loaded = load_runs(folders)
    if not loaded.runs:
        skipped_files = loaded.skipped[:_MOST_FILES_IN_AN_ERROR]
        reasons = "".join(f"\n  {skipped.file}: {skipped.reason}" for skipped in skipped_files)
        raise CannotTest(f"found no report{reasons}", "Give folders with the report.json files that ci-tool wrote.")
    runs = with_current_cause_ids(loaded.runs)
    followed = follow_causes(runs)
    choice = choose_pin(runs, followed.uncleared_by_wheel)
    nights = sorted({run.info.night for run in runs})
    return History(
        first_night=nights[0],
        last_night=nights[-1],
        pin=choice.pin,
        other_pin=choice.other_pin,
        passed_over=choice.rejected,
        causes=followed.causes,
        flaky=flaky_tests(runs),
        speed=follow_workloads(run.ratios for run in runs),
        missing=_gaps_between(nights),
        runs=[run.info for run in runs],
        skipped=loaded.skipped,
    )


def _gaps_between(nights: Sequence[datetime.date]) -> list[NightRange]:
    return [
        NightRange(first=earlier + _DAY, last=later - _DAY)
        for earlier, later in itertools.pairwise(nights)
        if later - earlier > _DAY
    ]
