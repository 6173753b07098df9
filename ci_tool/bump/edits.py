"""Works out every change to the project's files, and what is left to the user. Nothing is written here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from ci_tool.bump.choosing import Choice, choose
from ci_tool.bump.lock_files import to_refresh
from ci_tool.bump.model import Line, LockFile
from ci_tool.bump.other_lines import (
    checksums,
    lines_with_old_version,
    names_of_flashinfer,
    other_uses,
    read_searchable,
    shown_line,
)
from ci_tool.bump.project import Project
from ci_tool.bump.rewriting import Rewrite, rewrite
from ci_tool.bump.writing import check_writable
from ci_tool.wheels.pins.places import split_where
from ci_tool.wheels.pins.tree import own_files


@dataclass(frozen=True)
class Edits:
    """The new content of the files, and the lists of `Bump` that come from the project alone."""

    choice: Choice
    rewrites: list[Rewrite]
    changes: list[Line]
    lock_files: list[LockFile]
    left: list[Line]
    other_lines: list[Line]
    shared_variables: list[Line]
    checksums: list[Line]  # in the rewritten files


def plan_edits(project: Project, new: Version) -> Edits:
    """Work out the move to a version. Raises UsageError if any pin that has to move cannot."""
    choice = choose(project, new)
    rewrites = list(_rewrites(project, choice, new))
    lock_files = []
    left = list(_left(project, choice))
    other_lines = []
    if choice.old != new:
        lock_files = to_refresh(project, choice.locked, old=choice.old, new=new)
        refreshed = {lock_file.file for lock_file in lock_files}
        left = [line for line in left if line.file not in refreshed]
        listed = {(line.file, line.line) for line in left}
        for line in _other_lines(project, rewrites, choice.old):
            if line.file not in refreshed and (line.file, line.line) not in listed:
                other_lines.append(line)
    return Edits(
        choice=choice,
        rewrites=rewrites,
        changes=[line for each in rewrites for line in _changed_lines(each)],
        lock_files=lock_files,
        left=left,
        other_lines=other_lines,
        shared_variables=[line for each in rewrites for line in other_uses(each.name, each.text, each.variables)],
        checksums=[line for each in rewrites for line in checksums(each.name, each.text)],
    )


def _rewrites(project: Project, choice: Choice, new: Version) -> Iterator[Rewrite]:
    for name in sorted({place.file for place in choice.rewritten}):
        check_writable(project.root, name)
        places = [place for place in choice.rewritten if place.file == name]
        yield rewrite(name, project.path_of(name).read_bytes(), project.files[name].reader, places, new)


def _changed_lines(rewrite: Rewrite) -> list[Line]:
    lines = rewrite.text.split("\n")
    return [shown_line(rewrite.name, number, lines[number - 1]) for number in rewrite.lines]


def _left(project: Project, choice: Choice) -> Iterator[Line]:
    for place in choice.left:
        yield shown_line(*split_where(place.pin.where), place.pin.text)
    for mention in dict.fromkeys([*project.chosen.unreadable, *project.whole.unreadable]):
        yield shown_line(*split_where(mention.where), mention.reason)


def _other_lines(project: Project, rewrites: Sequence[Rewrite], old: Version) -> Iterator[Line]:
    """Search the project as it will be once the pins have moved."""
    new_texts = {project.path_of(each.name): each.text for each in rewrites}
    names = names_of_flashinfer(variable for each in rewrites for variable in each.variables)
    for name in own_files(project.root):
        path = project.root / name
        if not path.is_symlink():  # its target is searched under its own name, or is not the project's
            text = new_texts.get(path) or read_searchable(project.root, name, old)
            yield from lines_with_old_version(name, text, old, names)
