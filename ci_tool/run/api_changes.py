"""Gives a failure that comes from a change to FlashInfer's API the id of that change."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ci_tool.base.suites import is_built_in_case
from ci_tool.report.model import Action, Failure
from ci_tool.triage.api_symptoms import Symptom, symptom_in

if TYPE_CHECKING:
    from ci_tool.impact.compare.root_changes import ApiChange

ApiChanges = Mapping[Symptom, "ApiChange"]


def find_api_changes(evidence: Iterable[str], *, baseline: Path | None, candidate: Path) -> ApiChanges:
    """Read the wheels, or their installed packages, for the changes behind these messages."""
    symptoms = {symptom for symptom in map(symptom_in, evidence) if symptom}
    if not symptoms:
        return {}
    from ci_tool.impact.compare.root_changes import trace_symptoms  # which most runs need not load

    return trace_symptoms(baseline, candidate, symptoms)


def ids_of_the_change(evidence: str, changes: ApiChanges) -> set[str]:
    """Return the ids by which a waiver can name the change behind a message. Its symptom's needs no source."""
    symptom = symptom_in(evidence)
    if symptom is None:
        return set()
    if symptom in changes:
        return changes[symptom].ids
    return {symptom.id}


def with_api_change(failure: Failure, changes: ApiChanges, lines: Sequence[str] = ()) -> Failure:
    """Return the failure under the id of its change, if it has one. `lines` are the project's that it breaks."""
    symptom = symptom_in(failure.evidence)
    if symptom is None or symptom not in changes:
        return failure
    change = changes[symptom]
    # The root's id covers any other witness. The symptom's holds even once no baseline shows the root any more.
    waiver_causes = failure.waiver_causes
    if failure.cause in waiver_causes:
        others = [cause for cause in waiver_causes if cause != failure.cause]
        waiver_causes = list(dict.fromkeys([change.root.id, symptom.id, *others]))
    actions = failure.actions
    if change.for_upstream:
        actions = [
            Action(party="upstream", advice=change.for_upstream),
            Action(party="project", advice=change.for_the_project, lines=list(lines) or _failing_line(failure)),
        ]
    fields = {
        "cause": change.root.id,
        "aliases": sorted({failure.cause, *change.ids} - {change.root.id}),
        "actions": actions,
        "waiver_causes": waiver_causes,
    }
    return failure.model_copy(update=fields)


def _failing_line(failure: Failure) -> list[str]:
    """Return the line that raised the error, if it is in the project's folder."""
    if failure.tests and all(map(is_built_in_case, failure.tests)):
        return []
    file, _, line = (failure.frame or "").partition(" in ")[0].rpartition(":")
    is_a_file = os.path.isfile(file)  # noqa: PTH113  # a log may hold a name too long for Path.is_file
    if not is_a_file or not Path(file).resolve().is_relative_to(Path.cwd()):
        return []
    return [f"{os.path.relpath(file)}:{line}"]
