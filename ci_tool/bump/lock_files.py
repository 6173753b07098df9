"""Gives the command that refreshes each lock file. The commands are only shown, and never run."""

import posixpath
import shlex
from collections.abc import Iterator, Sequence

from packaging.version import Version

from ci_tool.bump.model import LockFile
from ci_tool.bump.other_lines import read_searchable, versions_in
from ci_tool.bump.project import Project
from ci_tool.wheels.pins.formats import LOCK_FILES, is_named
from ci_tool.wheels.pins.generated import command_in_header
from ci_tool.wheels.pins.mentions import exact_version
from ci_tool.wheels.pins.places import Place

# No pins are read from these, so they are refreshed if they hold FlashInfer's name and the old version.
_COMMAND_BY_UNREAD_FILE = {
    "pdm.lock": ["pdm", "lock", "--update-reuse"],
    "Pipfile.lock": ["pipenv", "lock"],
    "pixi.lock": ["pixi", "lock"],
    "conda-lock.yml": ["conda-lock", "lock"],
}


def to_refresh(project: Project, locked: Sequence[Place], *, old: Version, new: Version) -> list[LockFile]:
    """Return the command for each lock file. A tool's own lock comes before the files that may be exported from it."""
    names = sorted({place.file for place in locked}, key=lambda name: (not name.endswith(".lock"), name))
    lock_files = list(_unread_lock_files(project, old))
    for name in names:
        wanted = {place.package: _requirement_of(place, new) for place in locked if place.file == name}
        lock_files.append(LockFile(file=name, command=_command_for(name, wanted, project)))
    return lock_files


def _command_for(name: str, wanted: dict[str, str], project: Project) -> str:
    """Return the command for a file. `wanted` has the new requirement of each package that moves."""
    folder, base_name = posixpath.split(name)
    upgrades = [word for requirement in wanted.values() for word in ("--upgrade-package", requirement)]
    if base_name == "uv.lock":
        return _in_folder(folder, ["uv", "lock", *upgrades])
    if base_name == "poetry.lock":
        return _in_folder(folder, ["poetry", "update", "--lock", *wanted])

    # The words are quoted again, so that whatever the header holds stays one command.
    command = command_in_header(project.files[name].text)
    if "pip-compile" in command or "compile" in command[:4]:
        has_output = any(word.startswith(("-o", "--output-file")) for word in command)
        if command[0] == "uv" and not has_output:  # its output was redirected
            command += ["-o", name]
        return shlex.join([*command, *upgrades])
    if command:  # `uv export`, or a script of the project's
        return shlex.join(command)

    source = f"{posixpath.splitext(name)[0]}.in"
    if is_named(name, LOCK_FILES):
        return _in_folder(folder, ["uv", "pip", "compile", "pyproject.toml", "-o", base_name, *upgrades])
    if source != name and project.path_of(source).is_file():
        return shlex.join(["uv", "pip", "compile", "--generate-hashes", source, "-o", name, *upgrades])
    return shlex.join(["uvx", "hashin", "-r", name, *wanted.values()])


def _unread_lock_files(project: Project, old: Version) -> Iterator[LockFile]:
    if project.only_chosen_move:
        return
    for name in project.files:
        folder, base_name = posixpath.split(name)
        if base_name not in _COMMAND_BY_UNREAD_FILE:
            continue
        text = read_searchable(project.root, name, old)
        if "flashinfer" in text.lower() and any(versions_in(text, old)):
            yield LockFile(file=name, command=_in_folder(folder, _COMMAND_BY_UNREAD_FILE[base_name]))


def _requirement_of(place: Place, new: Version) -> str:
    """Return a requirement of the new version, with the place's local part."""
    version = exact_version(place.pin.requirement.specifier) if place.pin.requirement else None
    if version and version.local:
        return f"{place.package}=={new}+{version.local}"
    return f"{place.package}=={new}"


def _in_folder(folder: str, command: Sequence[str]) -> str:
    if folder:
        return f"(cd {shlex.quote(f'./{folder}')} && {shlex.join(command)})"
    return shlex.join(command)
