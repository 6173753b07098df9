"""Internal. Decides whether a failure at the host level is about values that no kernel computed.

A tensor carries that mark itself, but the number or list read out of it does not. So the
recorder notes where each read happens, and this follows it through the test's source.
"""

from __future__ import annotations

import ast
import linecache
import re
import traceback
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FrameType

Read = Mapping[CodeType, int]
"""The line that each function on the stack was at."""

_NOT_ABOUT_VALUES = re.compile(r"The values for attribute '\w+' do not match")
_VALUE_ERRORS = (AssertionError, ArithmeticError, LookupError, ValueError)


def is_about_values(error: BaseException, reads: Collection[Read], fixtures: Collection[str]) -> bool:
    """`fixtures` are those that hold such values from before the test began."""
    stack = list(traceback.walk_tb(error.__traceback__))
    if (
        not (isinstance(error, _VALUE_ERRORS) or type(error).__name__ == "Failed")  # from pytest.fail
        or _NOT_ABOUT_VALUES.search(str(error))
        or any(frame.f_globals.get("__name__", "").partition(".")[0] == "flashinfer" for frame, _ in stack)
    ):
        return False
    # A read belongs to the deepest failing function that it happened under.
    read_lines: dict[CodeType, set[int]] = {}
    for read in reads:
        if code := next((frame.f_code for frame, _ in reversed(stack) if frame.f_code in read), None):
            read_lines.setdefault(code, set()).add(read[code])
    return any(
        _line_depends(frame, line, read_lines.get(frame.f_code, set()), {*fixtures} & {*frame.f_code.co_varnames})
        for frame, line in stack
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("_pytest", "pluggy")
    )


def _line_depends(frame: FrameType, line: int, read_lines: set[int], names: set[str]) -> bool:
    if not read_lines and not names:
        return False
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError:
        return False
    own = {number for _, _, number in frame.f_code.co_lines()}
    statements = [
        node for node in ast.walk(tree) if isinstance(node, ast.stmt) and own.intersection(_lines(_head(node)))
    ]

    marked: set[ast.stmt] = set()
    while found := [node for node in statements if node not in marked and _touches(node, read_lines, names)]:
        for node in found:
            # What a condition or a loop controls depends on it too.
            for inner in (inner for inner in ast.walk(node) if isinstance(inner, ast.stmt)):
                marked.add(inner)
                # A tensor keeps its own mark, and its shape does not depend on its values.
                names |= {
                    name
                    for name in _written(inner)
                    if not hasattr(type(frame.f_locals.get(name)), "__torch_function__")
                }
    return any(line in _lines(_head(node)) for node in marked)


def _head(statement: ast.stmt) -> list[ast.AST]:
    """The statement without the statements inside it."""
    if isinstance(statement, (ast.If, ast.While)):
        return [statement.test]
    if isinstance(statement, ast.For):
        return [statement.target, statement.iter]
    if isinstance(statement, ast.With):
        return [item.context_expr for item in statement.items]
    return [] if hasattr(statement, "body") else [statement]


def _nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    return (node for part in _head(statement) for node in ast.walk(part))


def _lines(parts: list[ast.AST]) -> set[int]:
    spans = (part for part in parts if isinstance(part, (ast.stmt, ast.expr)))
    return {number for part in spans for number in range(part.lineno, (part.end_lineno or part.lineno) + 1)}


def _touches(statement: ast.stmt, read_lines: set[int], names: set[str]) -> bool:
    # An assertion's message is only evaluated once the assertion has failed.
    deciding: list[ast.AST] = [statement.test] if isinstance(statement, ast.Assert) else _head(statement)
    used = {node.id for part in deciding for node in ast.walk(part) if isinstance(node, ast.Name)}
    return bool(used & names or _lines(_head(statement)) & read_lines)


def _written(statement: ast.stmt) -> Iterator[str]:
    """The variables that it assigns, stores into, or adds to."""
    for node in _nodes(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store) or getattr(node, "attr", None) in (
            "append",
            "extend",
            "add",
        ):
            while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
                node = node.value
            if isinstance(node, ast.Name):
                yield node.id
