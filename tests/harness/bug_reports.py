"""Reads the script in a bug report, as a maintainer of FlashInfer would."""

import ast
import re
import sys


def script_in(bug_report):
    """Return the code of the report's one Python block."""
    [(_, code)] = re.findall(r"(?ms)^(`{3,})python\n(.*?)^\1$", bug_report)
    return code


def assert_it_stands_alone(script):
    """Check that a script imports only torch, FlashInfer and the standard library, and names no file."""
    nodes = list(ast.walk(ast.parse(script)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {module.partition(".")[0] for module in modules} <= {"torch", "flashinfer", *sys.stdlib_module_names}
    assert not re.search(r"['\"]/\w", script)
