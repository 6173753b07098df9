"""Finds the pin that a version bump replaces, in the project's git history."""

from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from ci_tool.base import git
from ci_tool.base.errors import UsageError
from ci_tool.base.spec import Spec
from ci_tool.base.text import decode
from ci_tool.wheels.pins.disk import project_pins
from ci_tool.wheels.pins.formats import is_further_file, is_project_file
from ci_tool.wheels.pins.mentions import ExactPin
from ci_tool.wheels.pins.project import find_pins, find_project_pins


def replaced_pin(project: Path, markers: Mapping[str, str], *, candidate: str | None) -> Spec | None:
    """Return the pin at git's merge base, if the working tree has changed it and it can serve as a baseline.

    `candidate` is the version under test.
    """
    current = project_pins(project, markers).exact_pin()
    if current is None:
        return None
    folder = project if project.is_dir() else project.parent
    tested = Version(candidate) if candidate else None
    if tested != current.version and git.is_pushed(folder):
        # This may be a release branch, whose users have long had its pin. Only a change that is not committed is new.
        commit = "HEAD"
    else:
        commit = git.merge_base(folder)
    earlier = _pin_at(commit, project, markers)
    if earlier is None or earlier.spec == current.spec:
        return None
    if earlier.version == tested and earlier.spec.url is None:  # a wheel is not its own baseline
        return None
    return earlier.spec


def _pin_at(commit: str, project: Path, markers: Mapping[str, str]) -> ExactPin | None:
    """Return the one exact pin that a folder or a file had at a commit, if it had one."""
    folder = project if project.is_dir() else project.parent

    def read(name: str) -> str | None:
        content = git.content_at(folder, commit, name)
        if content is None:
            return None
        return decode(content)

    if project.is_dir():
        names = git.files_at(folder, commit)
        usual = list(filter(is_project_file, names))
        pins = find_project_pins(usual, lambda: filter(is_further_file, names), read, markers)
    else:
        pins = find_pins([project.name], read, markers)
    try:
        return pins.exact_pin()
    except UsageError:  # the pins disagreed, which the change may be there to mend
        return None
