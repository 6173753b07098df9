"""Says which files of a project are searched for pins, and which reader each one gets."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from ci_tool.base.limits import LOCK_FILE, PROJECT_FILE, Limit
from ci_tool.wheels.pins import conda, json_defaults, locks, pyproject, requirements, scripts, setup_cfg, setup_py
from ci_tool.wheels.pins.model import Entry, Pin, UnknownFormat

Reader = Callable[[str, str], Iterable[Entry]]
"""Takes a file's name and its text. Raises BadFile if the text is not of its format."""

LOCK_FILES = ("uv.lock", "poetry.lock", "pylock*.toml")
_PACKAGING_FILES = (*LOCK_FILES, "pyproject.toml", "setup.py", "setup.cfg")
_DOCKERFILES = ("Dockerfile*", "*.Dockerfile", "Containerfile*")
# These have no reader. They are searched so that a project which pins FlashInfer there is not said to pin none.
_UNSUPPORTED_FILES = ("Pipfile", "Pipfile.lock", "pdm.lock", "pixi.toml", "pixi.lock", "conda-lock.yml")

SEARCHED = (
    "requirements*.txt",
    "constraints*.txt",
    "requirements/*.txt",
    *_PACKAGING_FILES,
    *(f"python/{name}" for name in _PACKAGING_FILES),
    "requirements*.in",
    "requirements/*.in",
    "environment*.yml",
    "environment*.yaml",
    "conda*.yml",
    "conda*.yaml",
    *_DOCKERFILES,
    *(f"docker/{name}" for name in _DOCKERFILES),
    "*.sh",
    "scripts/*.sh",
    "docker/*.sh",
    "ci/*.sh",
    *_UNSUPPORTED_FILES,
)
"""Glob patterns, relative to the project's folder, in the order in which their files are read."""

# Outside the usual files, pins are looked for in files of these names, in any folder but those below.
_FURTHER_FILES = (
    *(pattern for pattern in SEARCHED if "/" not in pattern),
    *("*requirements*.txt", "*constraints*.txt", "pyproject*.toml", "*.bash"),
    *("version*.json", "*[-_.]version*.json", "docker-bake*.json", "version*.env", "*[-_.]version*.env"),
)
_ONLY_NAMED_LIKE_A_DOCKERFILE = ("*.md", "*.rst", "*.png", "*.svg", "*.orig", "*.bak", "*.patch", "dockerfile*.py")
# What these folders install is not the project, and often lags behind it on purpose.
_FOLDER_OF_OTHER_CODE = re.compile(
    r"(?i)(example|sample|demo|doc|test|bench|benchmark|recipe|fixture)s?|testdata"
    r"|(third|3rd)[-_]?party|vendor(ed)?|extern(al)?|flashinfer"
)

# The first row that matches the file's name decides.
_READER_BY_PATTERNS: dict[tuple[str, ...], Reader] = {
    LOCK_FILES: locks.read,
    ("*.toml",): pyproject.read,
    ("setup*.py",): setup_py.read,
    ("setup*.cfg",): setup_cfg.read,
    ("*.yml", "*.yaml"): conda.read,
    ("*.json",): json_defaults.read,
    ("*.sh", "*.bash", "*.env"): scripts.read_shell,
    ("*dockerfile*", "*containerfile*"): scripts.read_dockerfile,
    ("*.txt", "*.in", "*requirements*", "*constraints*"): requirements.read,
}
_SHELL_SHEBANG = re.compile(r"#!.*\b(ba|da|z|k)?sh\b")
# A line of a requirements file that is a path or a URL.
_PATH_OR_URL = re.compile(r"(-e )?[\w+.:/%#=@-]+")


def is_project_file(name: str) -> bool:
    """Whether a path within a repository is one of those that are searched."""
    # Without a slash before both, a pattern would match in any folder.
    return any(PurePosixPath("/", name).match(f"/{pattern}") for pattern in SEARCHED)


def is_further_file(name: str) -> bool:
    """Whether a path within a project may state its pin too, such as a deeper install script or a JSON default."""
    path = PurePosixPath(name)
    folders = path.parts[:-1]
    if folders in (("test",), ("tests",)) and is_named(name, ["*requirements*.txt"]):  # deeper ones are the tests' data
        return True
    # Below `requirements`, a folder such as `test` is the project's own.
    above_requirements = itertools.takewhile(lambda folder: folder != "requirements", folders)
    if any(map(_FOLDER_OF_OTHER_CODE.fullmatch, above_requirements)):
        return False
    if "requirements" in folders and path.suffix in (".txt", ".in"):
        return True
    if "docker" in folders and path.suffix == ".json":
        return True
    return is_named(name, _FURTHER_FILES) and not is_named(name, _ONLY_NAMED_LIKE_A_DOCKERFILE)


def size_limit(name: str) -> Limit:
    """Return the limit for a file of this name. A lock file may be larger than the others."""
    return LOCK_FILE if is_named(name, LOCK_FILES) else PROJECT_FILE


def reader_for(name: str, text: str) -> Reader:
    """Choose a reader by the file's name, or else by its text. Raises UnknownFormat."""
    if is_named(name, _UNSUPPORTED_FILES):
        raise UnknownFormat(name)
    for patterns, reader in _READER_BY_PATTERNS.items():
        if is_named(name, patterns):
            return reader
    if _SHELL_SHEBANG.match(text):
        return scripts.read_shell
    if _reads_as_requirements(name, text):
        return requirements.read
    raise UnknownFormat(name)


def _reads_as_requirements(name: str, text: str) -> bool:
    pins = (entry for entry in requirements.read(name, text) if isinstance(entry, Pin))
    return all(pin.requirement or _PATH_OR_URL.fullmatch(pin.text) for pin in pins)


def is_named(path: str, patterns: Iterable[str]) -> bool:
    """Whether the path's last part matches a pattern, in upper or lower case."""
    name = PurePosixPath(path).name.lower()
    return any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in patterns)
