"""Finds a project's test files, and chooses those that use FlashInfer."""

import configparser
import contextlib
import fnmatch
import functools
import operator
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_tool.base.errors import UsageError
from ci_tool.base.text import read_text
from ci_tool.base.toml import parse_toml
from ci_tool.survey.imports import FLASHINFER, ImportGraph, imports_in

# Nearly every test of an engine imports something that leads to FlashInfer. Beyond this many, only the nearest count.
MOST_TEST_FILES = 50

_DEFINES_A_TEST = re.compile(r"^[ \t]*+(?:async )?def test|^class (?:Test|\w+\(.*Test)", re.MULTILINE)
# Tests in these folders are somebody else's, or are not meant for CI.
_SET_ASIDE = re.compile(
    r"(?i)(examples?|benchmarks?|docs?|external)/|(.*/)?_?((third|3rd)[-_]?party|vendor(ed)?|manual)/"
)
# In an expression for -m, the words that leave out the tests for one GPU.
_NOT_ON_A_GPU = re.compile(r"\bnot\s+(?P<mark>(?:(?:requires?|needs?)_)?(?:gpu|cuda|flashinfer)\w*)", re.IGNORECASE)
# In the order in which pytest tries them. Each has its section, or for TOML the keys that lead to its table.
_SETTINGS_FILES = (
    ("pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("pyproject.toml", "tool.pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)


@dataclass(frozen=True)
class PytestSettings:
    """Where the project tells pytest to look for tests and for modules."""

    file_patterns: tuple[str, ...] = ("test_*.py", "*_test.py")
    test_paths: tuple[str, ...] = ()
    python_path: tuple[str, ...] = ()
    marks: str = ""  # the expression of -m in `addopts`

    @property
    def marks_with_gpu_tests(self) -> str | None:
        """An expression for -m that also takes the tests for a GPU, or None if `marks` does not leave those out."""
        widened = _NOT_ON_A_GPU.sub(r"(\g<mark> or not \g<mark>)", self.marks)
        return widened if widened != self.marks else None

    def is_test_file(self, path: Path) -> bool:
        """Whether pytest would collect this file from its folder."""
        return any(fnmatch.fnmatchcase(path.name, Path(pattern).name) for pattern in self.file_patterns)

    def is_meant_to_run(self, path: Path) -> bool:
        """Whether a test file lies where the project keeps the tests that it runs."""
        if not self.test_paths:
            return not _SET_ASIDE.match(str(path))
        places = [Path("/", place) for place in (path, *path.parents)]
        return any(place.match(str(Path("/", pattern))) for place in places for pattern in self.test_paths)


def read_pytest_settings() -> PytestSettings:
    """Read pytest's settings in the working folder. Those that cannot be read count as absent."""
    table: Mapping[str, Any] = {}
    for name, section in _SETTINGS_FILES:
        with contextlib.suppress(OSError, UsageError, configparser.Error, ValueError, KeyError, TypeError):
            table = _read_section(Path(name), section)
            break
    patterns = _words(table.get("python_files")) or PytestSettings.file_patterns
    return PytestSettings(
        file_patterns=patterns,
        test_paths=_words(table.get("testpaths")),
        python_path=_words(table.get("pythonpath")),
        marks=_marks_in(table.get("addopts")),
    )


def tests_of_flashinfer(graph: ImportGraph, settings: PytestSettings) -> dict[Path, int]:
    """Return the test files that lead to FlashInfer, each with the number of the project's files in between."""
    named_as_tests = filter(settings.is_test_file, graph.texts)
    return graph.steps_to_flashinfer(path for path in named_as_tests if _DEFINES_A_TEST.search(graph.texts[path]))


def nearest_tests(steps: Mapping[Path, int], texts: Mapping[Path, str]) -> list[Path]:
    """Return all of these tests, or in a large project those that are about FlashInfer."""
    if len(steps) <= MOST_TEST_FILES:
        return sorted(steps)
    named = {path for path in steps if steps[path] == 0 or _names_flashinfer(path, texts[path])}
    with_wrappers = named | {path for path in steps if steps[path] == 1}
    return sorted(with_wrappers if len(with_wrappers) <= MOST_TEST_FILES else named)


def can_be_named(path: Path) -> bool:
    """Whether a workflow can give this path to pytest, to which brackets and colons mean a part of a file."""
    text = str(path)
    return text.isprintable() and text == text.strip() and not re.search(r"[\[:]", text)


def as_suites(files: Collection[Path], other_tests: Collection[Path]) -> list[Path]:
    """Return the fewest paths that hold these files and no other tests. A folder also brings its later files."""
    mixed_folders = {folder for path in other_tests for folder in path.parents} | {Path()}
    files_by_place = defaultdict(list)
    for path in files:
        place = next(place for place in (*reversed(path.parents), path) if place not in mixed_folders)
        files_by_place[place].append(path)
    return sorted(_innermost(place, held) for place, held in files_by_place.items())


def _innermost(place: Path, files: Iterable[Path]) -> Path:
    """Return the deepest folder within `place` that has all the files, such as src/engine/tests for src."""
    if place in files:
        return place
    return Path(os.path.commonpath([path.parent for path in files]))


def _names_flashinfer(path: Path, text: str) -> bool:
    """Whether FlashInfer is in the file's name, or in a name that it imports, as that of a wrapper module."""
    names = [path.name]
    if FLASHINFER in text.lower():
        names += [name for statement in imports_in(text) for name in (statement.module, *statement.names)]
    return any(FLASHINFER in name.lower() for name in names)


def _read_section(path: Path, section: str) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(path)
    if path.suffix == ".toml":
        return dict(functools.reduce(operator.getitem, section.split("."), parse_toml(read_text(path))))
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(read_text(path))
    return dict(parser[section])


def _marks_in(addopts: object) -> str:
    """Return the value of the last -m among pytest's options."""
    options = _words(addopts)
    if isinstance(addopts, str):
        with contextlib.suppress(ValueError):  # a quote that is never closed, of which pytest will tell
            options = tuple(shlex.split(addopts))
    marks = ""
    for option, following in zip(options, (*options[1:], ""), strict=False):
        if option.startswith("-m"):
            marks = option.removeprefix("-m").removeprefix("=") or following
    return marks


def _words(value: object) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(filter(None, map(str, value)))
    return tuple(str(value or "").split())
