"""The expression of `run -k`, which selects tests by their names as pytest's option does."""

import re

from ci_tool.base.errors import CannotTest, UsageError

# pytest's words may hold all that a test's id does, except spaces.
_WORD = re.compile(r"[\w:+.\[\]\\/-]+")
_TOKEN = re.compile(rf"{_WORD.pattern}|\S")


class NoTestMatches(CannotTest):
    """The expression has left no test to run."""

    def __init__(self, expression: str) -> None:
        super().__init__(
            f"no test ran: -k {expression!r} matches none, or only tests that skip themselves",
            "Its words are looked for in the names of a test, its file, its folders and its marks.",
        )


def check_expression(expression: str) -> None:
    """Raise UsageError unless pytest can read the expression. pytest itself would tell only after the install."""
    if not _is_well_formed(_TOKEN.findall(expression)):
        raise UsageError(
            f"-k {expression!r} is no expression",
            "Join words with `and`, `or`, `not` and brackets, as in -k 'decode and not fp16'.",
        )


def _is_well_formed(tokens: list[str]) -> bool:
    open_brackets = 0
    needs_operand = True
    for token in tokens:
        if needs_operand and token == "(":
            open_brackets += 1
        elif needs_operand and token == "not":
            continue
        elif needs_operand and _WORD.fullmatch(token) and token not in ("and", "or"):
            needs_operand = False
        elif not needs_operand and token in ("and", "or"):
            needs_operand = True
        elif not needs_operand and token == ")" and open_brackets:
            open_brackets -= 1
        else:
            return False
    return not needs_operand and not open_brackets
