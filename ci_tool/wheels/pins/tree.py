"""Lists the files that are a project's own, in all of its folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ci_tool.base import git

# Caches, installed packages and the output of tools.
_GENERATED = re.compile(
    r"\.(git|hg|svn|tox|nox|cache|\w+_cache)|__pycache__|node_modules|(site|dist)-packages|ci-tool-out"
    r"|.+\.(egg|egg-info|dist-info)"
)
# What shows a folder to be an environment, a build or another repository.
_MARKS_OF_A_FOREIGN_FOLDER = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", ".git")


def own_files(root: Path) -> list[str]:
    """Return the sorted paths, relative to `root`, of the files that git does not ignore and no tool has generated."""
    names = _known_to_git(root) or _found_by_walking(root)
    own = (name for name in names if not any(map(_GENERATED.fullmatch, name.split("/")[:-1])))
    return sorted({name for name in own if os.path.isfile(root / name)})  # noqa: PTH113 (Path.is_file may raise)


def _known_to_git(root: Path) -> list[str]:
    """Return the tracked files, and the new ones that are not ignored. Outside a repository there are none."""
    # A repository's settings can name a program as its file monitor, and nothing of the project may be run.
    listing = git.ask(
        root, "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def _found_by_walking(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [name for name in subfolders if not _is_foreign(Path(folder, name))]
        yield from (os.path.relpath(Path(folder, file), root) for file in files)


def _is_foreign(folder: Path) -> bool:
    if _GENERATED.fullmatch(folder.name):
        return True
    return any(os.path.lexists(folder / mark) for mark in _MARKS_OF_A_FOREIGN_FOLDER)
