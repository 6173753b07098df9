"""Finds the bad end's failure for an id that a run with a baseline has shown.

The bad end runs without one. Only an older wheel's source shows where a removed name was defined, which gives that id.
"""

import contextlib
import dataclasses

from ci_tool.base.errors import CiToolError
from ci_tool.base.progress import Progress
from ci_tool.bisect.timeline import Point
from ci_tool.envs.lookup import at_first_index, open_wheels
from ci_tool.report.model import Report
from ci_tool.run.api_changes import find_api_changes, ids_of_the_change
from ci_tool.run.experiments.baseline import default_spec


def id_at_the_bad_end(wanted: str, report: Report, *, good: Point | None, bad: Point, progress: Progress) -> str:
    """Return the id under which the report lists the change with the wanted id, or else the wanted one."""
    parts = [part for failure in report.failures for part in failure.each_part]
    if any(wanted in (*part.ids, part.category) for part in parts):
        return wanted
    with contextlib.suppress(CiToolError), open_wheels(progress) as fetch:
        if good:
            older = fetch(good.wheel)
        else:
            spec = default_spec(bad.wheel, report.candidate, {})
            older = at_first_index(dataclasses.replace(bad.wheel, flashinfer=spec, sha256=None), fetch)
        evidence = [part.evidence for part in parts]
        changes = find_api_changes(evidence, baseline=older.path, candidate=fetch(bad.wheel).path)
        for part in parts:
            if wanted in ids_of_the_change(part.evidence, changes):
                return part.cause
    return wanted
