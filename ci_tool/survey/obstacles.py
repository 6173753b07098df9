"""Tells from the source why a test file cannot run at the host level, on a machine with no GPU and no build."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ci_tool.impact.parsing import UnreadableSource, parse
from ci_tool.survey.imports import ImportGraph
from ci_tool.survey.model import Obstacle
from ci_tool.survey.packages import DeclaredPackages
from ci_tool.survey.packaging_files import Packaging

# A test that may load more of the project's files than this uses the whole engine, with whatever that needs.
MOST_LOADED_FILES = 300

_SEVERAL_GPUS = "needs several GPUs"
_NEEDS_A_BUILD = "may need the project's compiled code"
# What a test does if the code that it reaches has these words. The first row that matches counts.
_SIGNS = {
    _SEVERAL_GPUS: r"\b(mp|multiprocessing)\.spawn\(|\btorchrun\b|\bmulti_gpu_\w+|\bcuda:1\b",
    "uses torch.distributed": r"\binit_process_group\(",
    "downloads a model or data": r"\b(from_pretrained|snapshot_download|hf_hub_download|load_dataset|hub\.load)\(",
    "starts or calls a server": r"\bPopen\(|\buvicorn\.run\(|://(localhost|127\.0\.0\.1)\b",
    "compiles or loads kernels of its own": r"\b(cpp_extension\.load|load_inline|load_library)\(|\bload\(name=",
    "needs files that FlashInfer downloads": r"\btrtllm_(batch|ragged|\w*moe)\w*\(|trtllm-gen|\w*deepgemm\w*\(",
}
_ANY_SIGN = re.compile("|".join(_SIGNS.values()) + r"|\bcpp_extension\b")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_ON_IMPORT = ""  # stands for a name, for the code that runs without being named


class _Code(NamedTuple):
    """A function, or a statement outside any, without its comments and its docstring."""

    path: Path
    line: int
    text: str


class ObstacleFinder:
    """Judges the test files of one project."""

    def __init__(self, graph: ImportGraph, packaging: Packaging, declared: DeclaredPackages) -> None:
        self._graph = graph
        self._packaging = packaging
        self._declared = declared
        self._code_by_name = functools.cache(self._read_code)

    def obstacle_of(self, test: Path) -> Obstacle | None:
        """Return the first reason why a test file cannot run at the host level, or None if the source shows none."""
        loaded = self._graph.loaded_by([test], limit=MOST_LOADED_FILES)
        is_large = len(loaded) > MOST_LOADED_FILES
        sign = self._sign([test] if is_large else loaded)
        if sign:
            return sign
        unbuilt = self._need_of_a_build(loaded, only_private=is_large)
        if unbuilt:
            return unbuilt
        if is_large:
            return Obstacle(
                "may load too much to tell what it needs", f"over {MOST_LOADED_FILES} of the project's files"
            )
        return self._missing_module(test)

    def _need_of_a_build(self, loaded: Sequence[Path], *, only_private: bool) -> Obstacle | None:
        """Find a module that has no source, in a project that compiles some. Their names mostly start with `_`."""
        if not self._packaging.compiles_in:
            return None
        for path in loaded:
            for module in self._graph.dependencies(path).missing:
                name = module.rpartition(".")[2]
                # A file with the version is written by any build.
                if "version" not in name and (name.startswith("_") or not only_private):
                    return Obstacle(_NEEDS_A_BUILD, f"{path} imports {module}")
        return None

    def _missing_module(self, test: Path) -> Obstacle | None:
        """Find a module without which the test cannot be loaded, and which a CPU stage would not have."""
        for path in self._graph.loaded_by([test], only_certain=True):
            dependencies = self._graph.dependencies(path)
            for module, is_certain in dependencies.missing.items():
                if is_certain and not self._packaging.folder:
                    return Obstacle("imports a module that has no source", f"{path} imports {module}")
            for module, is_certain in dependencies.outside.items():
                reason = self._why_not_installed(module)
                if is_certain and reason:
                    return Obstacle(reason, f"{path} imports {module}")
        return None

    def _why_not_installed(self, module: str) -> str | None:
        if self._declared.is_built_with_nvcc(module):
            return "needs a package that is built with nvcc"
        if not self._declared.is_undeclared(module):
            return None
        if self._packaging.compiles_in:  # an extension may have a top-level name
            return _NEEDS_A_BUILD
        if not self._declared.may_bring_other_modules:
            return "needs a package that the project's files do not name"
        return None

    def _sign(self, loaded: Sequence[Path]) -> Obstacle | None:
        """Search the code that the test, which is the first of these files, reaches by name."""
        if not any(_ANY_SIGN.search(self._graph.texts[path]) for path in loaded):
            return None
        reached = list(self._reached_code(loaded))
        for reason, pattern in _SIGNS.items():
            for code in reached:
                match = re.search(pattern, code.text)
                if match:
                    evidence = f"line {code.line}" if code.path == loaded[0] else f"{code.path}:{code.line}"
                    evidence = f"{match[0].strip('(:/')}, in the code from {evidence}"
                    return Obstacle(reason, evidence, needs_several_gpus=reason == _SEVERAL_GPUS)
        return None

    def _reached_code(self, loaded: Sequence[Path]) -> Iterator[_Code]:
        """Yield the test's own code, what runs on import, and each function whose name any of that has."""
        code_by_name: dict[str, list[_Code]] = defaultdict(list)
        for path in loaded:
            for name, pieces in self._code_by_name(path).items():
                code_by_name[_ON_IMPORT if path == loaded[0] else name] += pieces
        queue = code_by_name.pop(_ON_IMPORT, [])
        for code in queue:  # the list grows as the loop goes
            yield code
            for word in re.findall(r"\w+", code.text):
                queue += code_by_name.pop(word, [])

    def _read_code(self, path: Path) -> dict[str, list[_Code]]:
        """Return a file's code under the names by which other code makes it run."""
        code_by_name = defaultdict(list)
        try:
            for name, node in _named_statements(parse(self._graph.texts[path].encode()).body):
                if isinstance(node, _Function) and ast.get_docstring(node):
                    node.body[0] = ast.Pass()
                code_by_name[name].append(_Code(path, node.lineno, ast.unparse(node)))
        except (UnreadableSource, RecursionError):
            return {_ON_IMPORT: [_Code(path, 1, self._graph.texts[path])]}
        return code_by_name


def _named_statements(body: list[ast.stmt], class_name: str = "") -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _named_statements(node.body, node.name)
        elif isinstance(node, _Function):
            yield _name_that_runs(node, class_name), node
        elif not _is_inert(node):
            yield _ON_IMPORT, node


def _name_that_runs(function: _Function, class_name: str) -> str:
    is_automatic = any("autouse" in ast.unparse(decorator) for decorator in function.decorator_list)
    if is_automatic or function.name.startswith("pytest_"):
        return _ON_IMPORT
    if class_name and function.name.startswith(("__", "forward", "setUp", "setup_")):  # nobody calls these by name
        return class_name
    return function.name


def _is_inert(node: ast.stmt) -> bool:
    """Whether a statement only names things, or does not run under pytest."""
    if isinstance(node, ast.If):
        return "__main__" in ast.unparse(node.test)
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) == "__all__"
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)
