"""Imports the suites' files with small changes, so that the watcher sees their use of FlashInfer as they wrote it.

A tracer could not: it sees a call only once the arguments are bound, and never sees a name that is missing.

    f(x)                       watcher.callee(f)(x)
    a.b                        watcher.attribute(a, "b")
    a.b = x                    watcher.assign(a, "b", x)
    with c:                    with watcher.context(c):
    from flashinfer import f   watcher.before_import("flashinfer", "f"), and then the statement itself
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from ..protocol import EnvVar
from ..settings import AT_START

WATCHER = "_ci_tool_watcher"  # its name in each rewritten module


def install() -> None:
    """Rewrite each file of the suites that is imported from now on. This goes ahead of pytest's own rewriting."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or not spec.origin or not spec.origin.startswith(f"{AT_START[EnvVar.STEPS_OF]}/"):
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, _name: str) -> CodeType:
        """Compile the rewritten source. Bytecode is neither read nor written, since other runs share it."""
        tree = _Rewriter().visit(ast.parse(self.get_data(self.path), self.path))
        code: CodeType = compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)
        return code

    def exec_module(self, module: ModuleType) -> None:
        from .watcher import shared_watcher  # which imports torch

        setattr(module, WATCHER, shared_watcher())
        super().exec_module(module)


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _ask("callee", node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return _ask("attribute", node.value, ast.Constant(node.attr))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        target, *others = node.targets
        if others or not isinstance(target, ast.Attribute):
            return node
        return ast.copy_location(ast.Expr(_ask("assign", target.value, ast.Constant(target.attr), node.value)), node)

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        node.context_expr = _ask("context", node.context_expr)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.AST]:
        if node.level or str(node.module).partition(".")[0] != "flashinfer":
            return [node]
        notices = [_ask("before_import", ast.Constant(node.module), ast.Constant(alias.name)) for alias in node.names]
        return [*(ast.copy_location(ast.Expr(notice), node) for notice in notices), node]

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # a pattern may hold no call


def _ask(method: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(WATCHER, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), arguments[0])
