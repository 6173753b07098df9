"""Turns the steps of a script into Python as a person would write it: with names, and without needless variables."""

import ast
import builtins
import itertools
import keyword
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ci_tool.agent.protocol import Step, StepKind
from ci_tool.run.scripts.line_breaks import broken_up
from ci_tool.run.scripts.slicing import STEP_ID, ids_in

_STANDARD_MODULES = ("functools", "importlib", "os", "pkgutil")
_LONGEST_JOINED = 100  # characters
_MOST_UNPACKED = 8
_INDENT = "    "
_CHECKS = ("form-check", "reference-check", "element-check")
_COMMENTS: dict[StepKind, str] = {
    "element-check": "# The worst elements: the index, the value of a reference in plain torch, and the tolerance.",
}


@dataclass
class _Statement:
    """One step, with those that have been folded into it."""

    step: Step
    tree: ast.Module
    reads: set[str]
    changes: set[str]
    targets: Sequence[str] = ()  # the variables among which its result is unpacked

    @property
    def expression(self) -> ast.expr | None:
        """Its code, if that is one expression."""
        first, *others = self.tree.body
        if others or not isinstance(first, ast.Expr):
            return None
        return first.value


class _Substitution(ast.NodeTransformer):
    """Puts expressions in the place of ids."""

    def __init__(self, expressions: Mapping[str, ast.expr]) -> None:
        self._expressions = expressions

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._expressions.get(node.id, node)


def write_script(steps: Sequence[Step], case_names: Mapping[str, str]) -> str:
    """Return the script for these steps. `case_names` has what the case itself called their results."""
    statements = [_Statement(step, ast.parse(step["code"]), {*step["reads"]}, {*step["changes"]}) for step in steps]
    statements = _folded(_unpacked(statements))
    names = _names(statements, case_names)
    substitution = _Substitution({result: ast.Name(name) for result, name in names.items()})
    for statement in statements:
        substitution.visit(statement.tree)

    imports = [statement for statement in statements if statement.step["kind"] == "import"]
    body = [statement for statement in statements if statement.step["kind"] != "import"]
    modules = {node.id for statement in body for node in ast.walk(statement.tree) if isinstance(node, ast.Name)}
    standard = [f"import {module}" for module in _STANDARD_MODULES if module in modules]
    libraries = ["import flashinfer"]
    if "torch" in modules:
        libraries.append("import torch")
    libraries += [_import_line(statement, names) for statement in imports]
    lines = list(_body_lines(body, names))
    if any(statement.step.get("similar") == statement.step["code"] for statement in body):
        lines.insert(0, "torch.manual_seed(0)")
    # A GPU reports a kernel's fault only when something waits for it.
    if "torch" in modules and body[-1].step["kind"] == "flashinfer":
        lines.append("torch.cuda.synchronize()")
    return "\n\n".join("\n".join(part) for part in (standard, libraries, lines) if part)


def _unpacked(statements: Sequence[_Statement]) -> list[_Statement]:
    """Write `q, k = f()` in place of a variable for the tuple and one for each of its parts."""
    uses = _use_counts(statements)
    parts: dict[str, list[Step]] = {}
    for statement in statements:
        if "position" in statement.step:
            parts.setdefault(ids_in(statement.tree)[0], []).append(statement.step)
    absorbed: set[str] = set()
    for statement in statements:
        own_parts = parts.get(statement.step["id"], [])
        if len(own_parts) < 2 or len(own_parts) != uses[statement.step["id"]] or "position" in statement.step:
            continue
        _, length = own_parts[0]["position"]
        if length <= _MOST_UNPACKED:
            by_position = {part["position"][0]: part["id"] for part in own_parts}
            statement.targets = [by_position.get(position, "_") for position in range(length)]
            absorbed.update(by_position.values())
    return [statement for statement in statements if statement.step["id"] not in absorbed]


def _folded(statements: Sequence[_Statement]) -> list[_Statement]:
    """Move each expression whose result is used once to where it is used, if that changes nothing and stays short."""
    uses = _use_counts(statements)
    position_of = {statement.step["id"]: position for position, statement in enumerate(statements)}
    folded = set()
    for position, user in enumerate(statements):
        inputs = ids_in(user.tree)
        for result in inputs:
            if uses[result] != 1 or result not in position_of:
                continue
            maker = statements[position_of[result]]
            between = statements[position_of[result] + 1 : position]
            if maker.expression and _may_move(maker, user, between, is_only_input=len(inputs) == 1):
                _Substitution({result: maker.expression}).visit(user.tree)
                user.reads |= maker.reads
                user.changes |= maker.changes
                folded.add(result)
    return [statement for statement in statements if statement.step["id"] not in folded]


def _may_move(maker: _Statement, user: _Statement, between: Sequence[_Statement], *, is_only_input: bool) -> bool:
    if maker.step["blocks"] != user.step["blocks"]:
        return False
    if user.step["kind"] == "block":
        return not between
    # FlashInfer's calls stand alone, and their arguments get the names of their parameters.
    if "flashinfer" in (maker.step["kind"], user.step["kind"]) or user.step["kind"] in _CHECKS:
        return False
    if _length(maker) + _length(user) > _LONGEST_JOINED:
        return False
    if maker.changes:  # such as a draw from a generator, whose order among the others matters
        return is_only_input and not between
    return not any(other.step["kind"] == "setting" or other.changes & maker.reads for other in between)


def _length(statement: _Statement) -> int:
    """Estimate the length of a statement once it has names. That of an id varies with the number of its process."""
    return len(STEP_ID.sub("name", ast.unparse(statement.tree)))


def _use_counts(statements: Sequence[_Statement]) -> Counter[str]:
    return Counter(result for statement in statements for result in ids_in(statement.tree))


def _names(statements: Sequence[_Statement], case_names: Mapping[str, str]) -> dict[str, str]:
    """Return a variable for each result that is used. FlashInfer's name for it wins over the case's."""
    wishes = dict(case_names)
    for statement in reversed(statements):
        wishes |= statement.step.get("parameters", {})
    nodes = [node for statement in statements for node in ast.walk(statement.tree)]
    taken = {node.id for node in nodes if isinstance(node, ast.Name)}
    taken |= {"flashinfer", "torch", "self", *_STANDARD_MODULES}
    uses = _use_counts(statements)
    names = {}
    for statement in statements:
        default = "result" if statement.step["kind"] == "flashinfer" else "t"
        for result in filter(uses.get, statement.targets or [statement.step["id"]]):
            wish = wishes.get(result, default)
            if not wish.isidentifier() or keyword.iskeyword(wish) or STEP_ID.fullmatch(wish):
                wish = default
            choices = itertools.chain([wish], (f"{wish}_{number}" for number in itertools.count(2)))
            names[result] = next(name for name in choices if name not in taken and not hasattr(builtins, name))
            taken.add(names[result])
    return names


def _import_line(statement: _Statement, names: Mapping[str, str]) -> str:
    [node] = statement.tree.body
    assert isinstance(node, ast.ImportFrom)
    [alias] = node.names
    alias.asname = names.get(statement.step["id"])
    if alias.asname == alias.name:
        alias.asname = None
    return ast.unparse(node)


def _body_lines(statements: Sequence[_Statement], names: Mapping[str, str]) -> Iterator[str]:
    for statement in statements:
        step = statement.step
        code = ast.unparse(statement.tree)
        targets = [names.get(result, "_") for result in statement.targets]
        if step["kind"] == "block":
            code = f"with {code}:"
            if not step["has_ended"]:
                code += f"\n{_INDENT}pass"
        elif targets or step["id"] in names:
            code = f"{', '.join(targets) or names[step['id']]} = {code}"
        indent = _INDENT * len(step["blocks"])
        if step["kind"] in _CHECKS:
            yield ""
        if step["kind"] in _COMMENTS:
            yield indent + _COMMENTS[step["kind"]]
        for line in code.split("\n"):
            yield from broken_up(indent + line)
