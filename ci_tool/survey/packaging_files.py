"""Reads how a project is built, from its setup.py and pyproject.toml."""

import contextlib
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ci_tool.base.errors import UsageError
from ci_tool.base.text import read_text
from ci_tool.base.toml import parse_toml

_FOLDERS = (Path(), Path("python"))  # the same in which pins are looked for
_PYTHON_MINORS = range(10, 20)  # the agent needs 3.10
_COMPILES_BY_FILE = {
    "setup.py": re.compile(r"\b(ext_modules|rust_extensions|cffi_modules)\b|\bskbuild\b"),
    "pyproject.toml": re.compile(r"(?m)^build-backend.*(scikit_build|maturin|mesonpy|cmake)|\bext-modules\b"),
}


@dataclass(frozen=True)
class Packaging:
    """How the project is installed."""

    folder: Path | None = None  # the one that pip would install. None if the project is no package
    name: str = ""  # of the distribution, if pyproject.toml gives it
    compiles_in: Path | None = None  # the file that shows that its build compiles code
    dependency_file: Path | None = None  # its pyproject.toml, if that lists the dependencies itself
    dependencies: tuple[str, ...] = ()  # that list, without extras and groups
    requires_python: str = ""

    def other_python(self) -> str | None:
        """Return the nearest version of Python that the project allows, if it rules out the one that is running."""
        try:
            allowed = SpecifierSet(self.requires_python)
        except InvalidSpecifier:
            return None
        if allowed.contains(platform.python_version(), prereleases=True):
            return None
        minors = [minor for minor in _PYTHON_MINORS if any(allowed.filter([f"3.{minor}.0", f"3.{minor}.99"]))]
        if not minors:
            return None
        return f"3.{min(minors, key=lambda minor: abs(minor - sys.version_info.minor))}"


def read_packaging() -> Packaging:
    """Read the first folder that describes a package."""
    for folder in _FOLDERS:
        texts = {name: _text_of(folder / name) for name in _COMPILES_BY_FILE}
        document: dict[str, Any] = {}
        with contextlib.suppress(ValueError):
            document = parse_toml(texts["pyproject.toml"])
        if not (texts["setup.py"] or document.keys() & {"project", "build-system"}):
            continue
        project = document.get("project")
        if not isinstance(project, dict):
            project = {}
        dependencies = project.get("dependencies")
        if not isinstance(dependencies, list):
            dependencies = []
        compiling = [folder / name for name, pattern in _COMPILES_BY_FILE.items() if pattern.search(texts[name])]
        return Packaging(
            folder=folder,
            name=str(project.get("name", "")),
            compiles_in=next(iter(compiling), None),
            dependency_file=folder / "pyproject.toml" if dependencies else None,
            dependencies=tuple(str(requirement).strip() for requirement in dependencies),
            requires_python=str(project.get("requires-python", "")),
        )
    return Packaging()


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError, UsageError):
        if path.is_file():
            return read_text(path)
    return ""
