"""Makes one entry of the failures that have one cause, for a run and for a merge of reports.

Failures that read alike and were judged alike become one *part*. The parts of one cause then become one entry, unless
that would hide a difference that matters to the verdict.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ci_tool.base.suites import is_built_in_case
from ci_tool.history.aliases import CurrentIds
from ci_tool.report.combining import combined
from ci_tool.report.model import Action, Failure, level_named

_API_BREAK = "api-break"


def join(failures: Iterable[Failure]) -> list[Failure]:
    """Return one entry for each cause. The failures may be entries that were joined before."""
    entries = list(failures)
    ids = CurrentIds(entries)
    parts = [_with_id(part, ids) for entry in entries for part in _parts_of(entry)]
    alike = _groups(parts, _judgement, lambda group, part: not _mixes_emulator_and_gpu([group[0], part]))
    parts = [_as_one(group) for group in alike]
    same_cause = _groups(parts, _standing, lambda group, part: not _mixes_emulator_and_gpu([*group, part]))
    return [_entry(group) for group in same_cause]


def _parts_of(entry: Failure) -> list[Failure]:
    # A bug report is a file in a shard's folder, and the joined entry gets its own.
    fields = {"cause": entry.cause, "bisection": entry.bisection, "bug_report": None}
    return [part.model_copy(update=fields) for part in entry.each_part]


def _with_id(failure: Failure, ids: CurrentIds) -> Failure:
    cause = ids.of(failure.cause, failure.evidence)
    return failure.model_copy(update={"cause": cause, "aliases": sorted(failure.ids - {cause})})


def _judgement(failure: Failure) -> Hashable:
    """Return what the failures of one part share. The aliases tell apart the ways in which a change shows."""
    return (failure.cause, tuple(failure.aliases), failure.owner, failure.comparison, failure.blocking)


def _standing(part: Failure) -> Hashable:
    """Return what the parts of one entry share."""
    comparison = part.comparison
    # A test that cannot be compared, as one that needs a GPU on the baseline, has met the same change of the API.
    if part.aliases and comparison is None:
        comparison = "regression"
    # A fault of the machine says nothing about the wheel, and a slowdown's figures belong to its own comparison.
    stands_alone = part.owner == "infrastructure" or part.measurement is not None
    return (part.cause, comparison, part.blocking, part.owner if stands_alone else None)


def _groups(
    failures: Iterable[Failure], key: Callable[[Failure], Hashable], fits: Callable[[list[Failure], Failure], bool]
) -> list[list[Failure]]:
    """Put each failure into the first group that has its key and that it fits, or else into a new one."""
    groups_by_key: dict[Hashable, list[list[Failure]]] = defaultdict(list)
    for failure in failures:
        groups = groups_by_key[key(failure)]
        group = next((group for group in groups if fits(group, failure)), None)
        if group is None:
            groups.append([failure])
        else:
            group.append(failure)
    return [group for groups in groups_by_key.values() for group in groups]


def _mixes_emulator_and_gpu(failures: Sequence[Failure]) -> bool:
    """Whether both have seen it. A failure on the emulator is never listed as a GPU's, nor the reverse."""
    levels = [level_named(failure.level) for failure in failures]
    return any(level.emulates for level in levels) and any(level.on_gpu for level in levels)


def _as_one(failures: Sequence[Failure]) -> Failure:
    fields = {
        "bisection": next((failure.bisection for failure in failures if failure.bisection), None),
        "aliases": sorted({alias for failure in failures for alias in failure.aliases}),
        "actions": _for_each_party([action for failure in failures for action in failure.actions]),
    }
    return combined(failures).model_copy(update=fields)


def _entry(parts: Sequence[Failure]) -> Failure:
    """Return the entry for the parts of one cause. The project's own test is its example, if there is one."""
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=_precedence)
    first = parts[0]
    entry = _as_one(parts)
    compared = next((part for part in (entry, *parts) if part.comparison), entry)
    named = next((part for part in parts if part.category == _API_BREAK and not part.is_guess), first)
    fields = {
        "category": named.category,
        "is_guess": named.is_guess,
        "owner": first.owner,
        "advice": first.advice,
        "retry": all(part.retry for part in parts),
        "comparison": compared.comparison,
        "comparison_note": compared.comparison_note,
        "actions": _actions_of(parts),
        "parts": [part.model_copy(update={"bisection": None}) for part in parts],
    }
    return entry.model_copy(update=fields)


def _precedence(part: Failure) -> tuple[bool, ...]:
    """Order the parts. The first gives the owner and the bug report, for which upstream needs a built-in case."""
    has_a_built_in_case = any(map(is_built_in_case, part.tests))
    return (part.owner != "upstream", part.owner == "unknown", not has_a_built_in_case, part.comparison is None)


def _actions_of(parts: Sequence[Failure]) -> list[Action]:
    """Return what each party can do. Where a part does not say, its advice is for its owner."""
    # Those that have compared two wheels know best.
    actions = [action for part in sorted(parts, key=lambda part: -len(part.actions)) for action in part.actions]
    for part in parts:
        actions.append(Action(party="upstream" if part.owner == "upstream" else "project", advice=part.advice))
    return _for_each_party(actions)


def _for_each_party(actions: Sequence[Action]) -> list[Action]:
    """Return each party's first action, with the lines of all."""
    joined = []
    for party in ("upstream", "project"):
        own = [action for action in actions if action.party == party]
        if own:
            lines = dict.fromkeys(line for action in own for line in action.lines)
            joined.append(own[0].model_copy(update={"lines": list(lines)}))
    return joined
