"""Finds the steps on which some others depend."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from ci_tool.agent.protocol import Step

StandIn = Literal["exact", "similar"]  # the fields of a step that may take the place of its code

STEP_ID = re.compile(r"\b_\d+_\d+\b")  # in a step's code, the variable for the result of another step


def read_steps(file: Path) -> list[Step]:
    """Return the steps in the order in which they began. One that has ended was written again, and is taken as that."""
    steps: dict[str, Step] = {}
    for line in file.read_bytes().splitlines():
        step: Step = json.loads(line)
        steps[step["id"]] = step
    return list(steps.values())


def ids_in(tree: ast.AST) -> list[str]:
    """Return the steps whose results some code uses, once for each use."""
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and STEP_ID.fullmatch(node.id)]


def needed_steps(steps: Sequence[Step], goals: Collection[str], stand_ins: Sequence[StandIn]) -> list[Step]:
    """Return the goals, with the earlier steps that made their arguments or may have changed what they read.

    Where a tensor has one of these kinds of stand-in, that takes the place of the steps that made it.
    """
    needed: list[Step] = []
    wanted = set(goals)
    places: set[str] = set()  # those that a later step reads
    for step in reversed(steps):
        if not step["has_ended"] and step["id"] not in wanted:  # the case has caught its error
            continue
        has_an_effect = step["kind"] == "setting" or not places.isdisjoint(step["changes"])
        if step["id"] not in wanted and not (needed and has_an_effect):
            continue
        kept = step if has_an_effect else _simplest_form(step, stand_ins)
        needed.append(kept)
        wanted.update(ids_in(ast.parse(kept["code"])), kept["blocks"])
        places.update(kept["reads"])
    return needed[::-1]


def _simplest_form(step: Step, stand_ins: Sequence[StandIn]) -> Step:
    stand_in = next((step[kind] for kind in stand_ins if kind in step), None)
    if stand_in is None:
        return step
    simple = step.copy()
    simple.update({"code": stand_in, "reads": [], "changes": []})
    simple.pop("obstacle", None)
    return simple
