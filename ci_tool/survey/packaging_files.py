"""Reads how a project is built, from its setup.py and pyproject.toml."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_tool.base.errors import UsageError
from ci_tool.base.text import read_text
from ci_tool.base.toml import parse_toml

_FOLDERS = (Path(), Path("python"))  # the same in which pins are looked for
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
        )
    return Packaging()


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError, UsageError):
        if path.is_file():
            return read_text(path)
    return ""
