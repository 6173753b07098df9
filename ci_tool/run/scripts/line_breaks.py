"""Breaks a long line of Python after the commas inside its brackets."""

import io
import tokenize

_WIDTH = 110
_SHORTEST_BROKEN = 50  # characters between two brackets. A shape or a subscript stays on one line
_CONTINUATION = "    "


def broken_up(line: str) -> list[str]:
    """Return one line of code as several that mean the same. It stays whole if it has no such comma."""
    if len(line) <= _WIDTH:
        return [line]
    places = _places_to_break(line)
    indent = line[: len(line) - len(line.lstrip())] + _CONTINUATION
    lines = []
    start = 0
    prefix = ""
    while len(prefix) + len(line) - start > _WIDTH:
        fitting = [end for end in places if start < end <= start + _WIDTH - len(prefix)]
        if not fitting:
            break
        lines.append(prefix + line[start : max(fitting)])
        start = max(fitting) + 1  # past the space
        prefix = indent
    return [*lines, prefix + line[start:]]


def _places_to_break(line: str) -> list[int]:
    """Return the column after each comma that a break may follow."""
    places = []
    open_brackets: list[tuple[int, list[int]]] = []  # the column of each, and those of its own commas
    for token in tokenize.generate_tokens(io.StringIO(line).readline):
        _, column = token.end
        if tokenize.tok_name[token.type] == "FSTRING_START":  # from Python 3.12 on. Only a check's message is one
            break
        if token.type != tokenize.OP:
            continue
        if token.string in ("(", "[", "{"):
            open_brackets.append((column, []))
        elif token.string in (")", "]", "}"):
            opening, commas = open_brackets.pop()
            if column - opening >= _SHORTEST_BROKEN:
                places += commas
        elif token.string == "," and open_brackets and line[column : column + 1] == " ":
            _, commas = open_brackets[-1]
            commas.append(column)
    return places
