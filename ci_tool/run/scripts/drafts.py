"""Says which scripts may show the failure that some steps ended in. Only running one tells whether it does."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_tool.agent.protocol import Step
from ci_tool.base.text import safe
from ci_tool.run.scripts.slicing import StandIn, needed_steps
from ci_tool.run.scripts.writing import write_script

MOST_LINES = 120
_SHORT = 60  # lines. Short scripts are tried in the order of their plans, and longer ones by their length
_MOST_STEPS = 2000  # so many cannot fit, and are not worth the time to write
_TOO_LONG = f"It would take more than {MOST_LINES} lines."


class Draft(NamedTuple):
    """A script that has not been tried."""

    code: str
    claim: str | None = None  # how the message of its own `assert` begins, if it ends in one

    @property
    def line_count(self) -> int:
        """How long it is."""
        return len(self.code.splitlines())


class NoScript(Exception):
    """Its message is a sentence on why there is no script."""


class _Plan(NamedTuple):
    """What a script is to end in, and whether its inputs must have the case's own values."""

    goals: Sequence[Step]
    same_values: bool


def drafts_from(steps: Sequence[Step]) -> list[Draft]:
    """Return the scripts to try, with the best first. Raise NoScript if there is none."""
    drafts: list[Draft] = []
    obstacles = []
    for plan in _plans(steps):
        try:
            drafts.append(_shortest_draft(steps, plan))
        except NoScript as obstacle:
            obstacles.append(obstacle)
    if not drafts:
        raise next(iter(obstacles), NoScript("The case made no call of FlashInfer that a script could repeat."))
    drafts.sort(key=lambda draft: max(draft.line_count, _SHORT))
    return list(dict.fromkeys(drafts))


def _plans(steps: Sequence[Step]) -> Iterator[_Plan]:
    failed = _failed_steps(steps)
    comparisons = [step for step in failed if step["kind"] in ("reference-check", "element-check")]
    if comparisons:
        yield from (_Plan([step], same_values=True) for step in comparisons[-2:])
        return
    # A module that does not build at the compile level fails no step, and neither does a fault that the case caught.
    calls = [step for step in steps if step["kind"] == "flashinfer" and step["in_a_test"] and step["has_ended"]]
    lookups = [step for step in steps if step["kind"] == "lookup" and step["in_a_test"] and step["has_ended"]]
    for goals in (failed[-1:], calls or lookups[-1:]):
        if goals:
            yield _Plan(goals, same_values=False)
            yield _Plan(goals, same_values=True)


def _failed_steps(steps: Sequence[Step]) -> list[Step]:
    """Return the steps that did not end, without those after which the case went on to call FlashInfer."""
    failed: list[Step] = []
    for step in steps:
        if not step["has_ended"]:
            failed.append(step)
        elif step["kind"] == "flashinfer":
            failed.clear()
    return failed


def _shortest_draft(steps: Sequence[Step], plan: _Plan) -> Draft:
    if not plan.same_values:
        return _draft(steps, plan.goals, ["exact", "similar"])
    draft = _draft(steps, plan.goals, ["exact"])
    # Written-out values only add lines where the reference needs the steps that made them anyway.
    with contextlib.suppress(NoScript):
        draft = min(draft, _draft(steps, plan.goals, []), key=lambda draft: len(draft.code))
    return draft


def _draft(steps: Sequence[Step], goals: Sequence[Step], stand_ins: Sequence[StandIn]) -> Draft:
    needed = needed_steps(steps, {step["id"] for step in goals}, stand_ins)
    for step in needed:
        if "obstacle" in step:
            raise NoScript(f"The case passes on {step['obstacle']}, which a script cannot hold.")
    if len(needed) > _MOST_STEPS:
        raise NoScript(_TOO_LONG)
    names = {result: name for step in steps for result, name in step["names"].items()}
    draft = Draft(write_script(needed, names), goals[-1].get("claim"))
    if draft.line_count > MOST_LINES:
        raise NoScript(_TOO_LONG)
    if safe(draft.code) != draft.code:  # the report would show other code than was tried
        raise NoScript("It would hold text that looks like a secret.")
    return draft
