"""Finds the ids that stand for one change to FlashInfer's API.

Such a failure lists its other ids as aliases. They link it to the failures of older reports, and to those of a run that
had no baseline or another one.
"""

from collections.abc import Iterable

from ci_tool.report.model import Failure
from ci_tool.triage.api_symptoms import symptom_in


def symptom_ids(evidence: Iterable[str]) -> list[str]:
    """Return the aliases under which the changes behind these messages would list them."""
    return [symptom.id for symptom in map(symptom_in, evidence) if symptom]


class CurrentIds:
    """Gives one id to all the failures that are linked by their aliases."""

    def __init__(self, failures: Iterable[Failure]) -> None:
        """Of linked failures, the first whose id is nobody's alias supplies the id."""
        changes = [failure for failure in failures if failure.aliases]
        linked: dict[str, set[str]] = {}
        for failure in changes:
            group = failure.ids.union(*(linked.get(each, ()) for each in failure.ids))
            linked |= dict.fromkeys(group, group)

        aliases = {alias for failure in changes for alias in failure.aliases}
        self._current: dict[str, str] = {}
        for failure in sorted(changes, key=lambda failure: failure.cause in aliases):
            if failure.cause not in self._current:
                self._current |= dict.fromkeys(linked[failure.cause], failure.cause)

    def of(self, cause: str, evidence: str) -> str:
        """Return the id for a failure that has this id and this evidence. Most keep their own."""
        if not self._current:
            return cause
        known = (self._current[each] for each in (cause, *symptom_ids([evidence])) if each in self._current)
        return next(known, cause)
