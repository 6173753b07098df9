"""Reads pyproject.toml: the standard tables, and those of uv, Poetry, PDM, Hatch and setuptools."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ci_tool.wheels.pins import poetry
from ci_tool.wheels.pins.model import Entry, Include, Pin, with_marker
from ci_tool.wheels.pins.toml_tables import load_toml, location_in

# Where dependencies are declared. In these paths, `*` stands for every key of a table.
_REQUIREMENT_LISTS = (
    "project.dependencies",
    "project.optional-dependencies.*",
    "dependency-groups.*",
    "tool.uv.dev-dependencies",
    "tool.uv.constraint-dependencies",
    "tool.uv.override-dependencies",
    "tool.pdm.dev-dependencies.*",
    "tool.hatch.envs.*.dependencies",
    "tool.hatch.envs.*.extra-dependencies",
)
_FILE_LISTS = ("tool.setuptools.dynamic.dependencies.file", "tool.setuptools.dynamic.optional-dependencies.*.file")
_POETRY_TABLES = ("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group.*.dependencies")

# The three groups are a string in double quotes, one in single quotes, and a bare key. Comments and other words are
# matched only to step over them.
_STRING_OR_KEY = re.compile(r""""((?:[^"\\]|\\.)*+)"?|'([^']*+)'?|#.*|([\w-]++)(?=\s*+[=\]])|[\w-]++""")


class _Declaration(NamedTuple):
    """What a table that is keyed by package says of one of them."""

    package: str
    value: Any


def read(name: str, text: str) -> Iterator[Entry]:
    """Yield the dependencies of every extra and group."""
    document = load_toml(name, text)
    first_lines = _first_lines(text)

    def where(string_or_key: str) -> str:
        return f"{name}:{first_lines.get(string_or_key, 1)}"

    for path in _REQUIREMENT_LISTS:
        for requirement in _strings_at(document, path):
            yield Pin(requirement.strip(), where(requirement))
    for requirement in _strings_at(document, "build-system.requires"):
        if "flashinfer" in requirement.lower():  # the others are not installed with the project
            yield Pin(requirement.strip(), where(requirement))
    for path in _FILE_LISTS:
        for file in _strings_at(document, path):
            yield Include(file, where(file))
    for package, source in _declarations_at(document, "tool.uv.sources"):
        if isinstance(source, dict) and (location := location_in(source)):
            yield Pin(with_marker(f"{package} @ {location}", source.get("marker")), where(package))
    for path in _POETRY_TABLES:
        for package, dependency in _declarations_at(document, path):
            if package != "python":
                yield Pin(poetry.as_requirement(package, dependency), where(package))


def _values_at(document: dict[str, Any], path: str) -> list[Any]:
    """Return the values that a dotted path leads to: none if it is absent, and perhaps several if it has a `*`."""
    values: list[Any] = [document]
    for key in path.split("."):
        tables = [value for value in values if isinstance(value, dict)]
        if key == "*":
            values = [value for table in tables for value in table.values()]
        else:
            values = [table[key] for table in tables if key in table]
    return values


def _strings_at(document: dict[str, Any], path: str) -> Iterator[str]:
    for value in _values_at(document, path):
        yield from (item for item in _as_list(value) if isinstance(item, str))


def _declarations_at(document: dict[str, Any], path: str) -> Iterator[_Declaration]:
    """Yield each package of the tables at this path. One with a list of alternatives is yielded once for each."""
    for table in _values_at(document, path):
        if not isinstance(table, dict):
            continue
        for package, alternatives in table.items():
            for alternative in _as_list(alternatives):
                yield _Declaration(package, alternative)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _first_lines(text: str) -> dict[str, int]:
    """Map each string and key to the first line that has it, since tomllib keeps no positions."""
    first_lines: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        for double_quoted, single_quoted, key in _STRING_OR_KEY.findall(line):
            first_lines.setdefault(double_quoted.replace('\\"', '"') or single_quoted or key, number)
    return first_lines
