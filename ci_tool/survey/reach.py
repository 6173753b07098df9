"""Finds the code that a test may run, by following names: a function counts once any reached code has its name."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ci_tool.impact.parsing import UnreadableSource, parse
from ci_tool.survey.imports import FLASHINFER

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_ON_IMPORT = ""  # stands for a name, for the code that runs without being named
# The methods that run without being called by name. The name of their class stands for them.
_IMPLICIT_METHODS = ("__", "forward", "setUp", "setup_", "test")


class Code(NamedTuple):
    """A function, or a statement outside any, without its comments and its docstring."""

    path: Path
    line: int
    text: str
    uses_flashinfer: bool  # it has a name that its file imports from there


@dataclass
class _File:
    code_by_name: dict[str, list[Code]] = field(default_factory=dict)
    tests: list[str] = field(default_factory=list)  # the functions and classes that pytest would collect


class CodeReader:
    """Parses the project's files as they are needed."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        self._texts = texts
        self._file = functools.cache(self._read)

    def tests_in(self, path: Path) -> list[str]:
        """Return the names of a file's test functions and test classes."""
        return self._file(path).tests

    def reached_code(self, names: Iterable[str], files: Sequence[Path]) -> list[Code]:
        """Return what runs when these files are imported, and then the functions or classes of these names."""
        seen = {_ON_IMPORT, *names}
        queue = sorted(seen)
        reached = []
        for name in queue:  # the list grows as the loop goes
            for code in (code for path in files for code in self._file(path).code_by_name.get(name, ())):
                reached.append(code)
                words = set(re.findall(r"\w+", code.text)) - seen
                queue += sorted(words)
                seen |= words
        return reached

    def _read(self, path: Path) -> _File:
        text = self._texts[path]
        code_by_name = defaultdict(list)
        try:
            tree = parse(text.encode())
            imported = _names_from_flashinfer(tree)
            for name, line, source in _named_sources(tree.body):
                uses_flashinfer = not imported.isdisjoint(re.findall(r"\w+", source))
                code_by_name[name].append(Code(path, line, source, uses_flashinfer))
        except (UnreadableSource, RecursionError):
            return _File({_ON_IMPORT: [Code(path, 1, text, FLASHINFER in text)]})
        definitions = (node for node in tree.body if isinstance(node, _Function | ast.ClassDef))
        return _File(code_by_name, list(dict.fromkeys(node.name for node in definitions if _is_a_test(node))))


def _is_a_test(node: _Function | ast.ClassDef) -> bool:
    if isinstance(node, ast.ClassDef):
        return node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)
    return node.name.startswith("test")


def _names_from_flashinfer(tree: ast.Module) -> set[str]:
    names = {FLASHINFER}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and FLASHINFER in ast.unparse(node):
            names.update(alias.asname or alias.name for alias in node.names)
    return names


def _named_sources(body: list[ast.stmt], class_name: str = "") -> Iterator[tuple[str, int, str]]:
    """Yield each piece of code as the name that makes it run, its line and its text."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield node.name, node.lineno, " ".join(map(ast.unparse, [*node.decorator_list, *node.bases]))
            yield from _named_sources(node.body, node.name)
        elif isinstance(node, _Function):
            if ast.get_docstring(node):
                node.body[0] = ast.Pass()
            yield _name_that_runs(node, class_name), node.lineno, ast.unparse(node)
        elif not _is_inert(node):
            yield _ON_IMPORT, node.lineno, ast.unparse(node)


def _name_that_runs(function: _Function, class_name: str) -> str:
    is_automatic = any("autouse" in ast.unparse(decorator) for decorator in function.decorator_list)
    if is_automatic or function.name.startswith("pytest_"):
        return class_name or _ON_IMPORT
    if class_name and function.name.startswith(_IMPLICIT_METHODS):
        return class_name
    return function.name


def _is_inert(node: ast.stmt) -> bool:
    """Whether a statement only names things, or does not run under pytest."""
    if isinstance(node, ast.If):
        return "__main__" in ast.unparse(node.test)
    if isinstance(node, ast.Try):
        return all(map(_is_inert, node.body))
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) == "__all__"
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)
