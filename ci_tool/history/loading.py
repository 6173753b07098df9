"""Reads the reports below some folders, and counts each run once."""

import bisect
import datetime
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ci_tool.base.errors import CannotTest
from ci_tool.history.digest import RunDigest, SharedValues, digest_report
from ci_tool.history.model import SkippedFile
from ci_tool.report.output_files import BISECTION, SHARDS
from ci_tool.report.reading import read_report

_PARTS_OF_A_RUN = (SHARDS, BISECTION)  # beside a report.json, these folders hold parts of that run
# From a workflow's first shard to its last. It is less than a day, since two nights can have the same plan.
_LONGEST_RUN = datetime.timedelta(hours=20)


@dataclass(frozen=True)
class LoadedRuns:
    """What some folders hold."""

    runs: list[RunDigest]  # the oldest first
    skipped: list[SkippedFile]  # the files and folders that gave no report


def load_runs(folders: Sequence[Path]) -> LoadedRuns:
    """Read every JSON file below the folders. Copies, and reports that were merged into another, are left out."""
    skipped: list[SkippedFile] = []
    paths = dict.fromkeys(path for folder in folders for path in _json_files(folder, skipped))
    runs: dict[Hashable, RunDigest] = {}
    shared = SharedValues()
    for path in paths:
        try:
            if not path.is_file():  # reading a pipe could block for ever
                raise CannotTest("it is not a regular file", "")
            run = digest_report(read_report(path, called="it"), path, shared)
        except CannotTest as error:
            skipped.append(SkippedFile(file=str(path), reason=error.message))
        except OSError as error:
            skipped.append(SkippedFile(file=str(path), reason=error.strerror or str(error)))
        else:
            runs.setdefault(_identity(run), run)
    oldest_first = sorted(runs.values(), key=lambda run: (run.started, run.age))
    merges = _MergedReports(oldest_first)
    return LoadedRuns([run for run in oldest_first if not merges.contain(run)], skipped)


def _json_files(top: Path, skipped: list[SkippedFile]) -> list[Path]:
    """Return the JSON files below a folder, or the file itself. Unreadable and empty folders are added to `skipped`."""
    if not top.is_dir():
        return [top]

    def skip_folder(error: OSError) -> None:
        skipped.append(SkippedFile(file=str(error.filename), reason=error.strerror or str(error)))

    paths = []
    for folder, subfolders, files in os.walk(top, onerror=skip_folder):
        # os.walk enters only the subfolders that stay in this list, and in its order.
        subfolders.sort()
        if "report.json" in files:
            subfolders[:] = [name for name in subfolders if name not in _PARTS_OF_A_RUN]
        paths += [Path(folder, name) for name in sorted(files) if name.lower().endswith(".json")]
    if not paths:
        skipped.append(SkippedFile(file=str(top), reason="it holds no JSON file"))
    return paths


def _identity(run: RunDigest) -> Hashable:
    """Return a key that is equal for two copies of one report, wherever they are stored."""
    return (
        run.started,
        run.info.model_dump_json(exclude={"file"}),
        run.shard,
        run.merged_shards,
        bool(run.merged_folders),
        tuple(digest.failure.evidence for digest in run.failures),
        frozenset(run.results.passed.items()),
    )


class _ShardKey(NamedTuple):
    """Identifies a shard's report, wherever it is stored."""

    plan_id: str | None
    wheel: str | None
    shard: str


class _MergedReports:
    """Knows which reports were merged into others: a shard's by its name, and a plain run's by its path."""

    def __init__(self, oldest_first: Iterable[RunDigest]) -> None:
        # For each part, the start times of the merged reports that contain it, the earliest first.
        self._starts: dict[Path | _ShardKey, list[datetime.datetime]] = defaultdict(list)
        for run in oldest_first:
            for folder in run.merged_folders - {run.path.parent}:
                self._starts[folder / "report.json"].append(run.started)
            for shard in run.merged_shards:
                for wheel in {run.info.wheel, None}:  # a shard may have ended before it had a wheel
                    self._starts[_ShardKey(run.plan_id, wheel, shard)].append(run.started)

    def contain(self, run: RunDigest) -> bool:
        """Return whether this run is part of a merged report."""
        if not run.shard:
            return self._is_during_a_merged_run(run, run.path)
        # A merged report may not name its plan.
        keys = [_ShardKey(plan_id, run.info.wheel, run.shard) for plan_id in (run.plan_id, None)]
        return any(self._is_during_a_merged_run(run, key) for key in keys)

    def _is_during_a_merged_run(self, run: RunDigest, key: Path | _ShardKey) -> bool:
        """Return whether a merged report with this part started shortly before the run, or with it.

        A merged report has the start time of its earliest part.
        """
        starts = self._starts.get(key, [])
        started_before = bisect.bisect_right(starts, run.started)
        return started_before > 0 and run.started - starts[started_before - 1] <= _LONGEST_RUN
