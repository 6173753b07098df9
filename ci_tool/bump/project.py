"""Finds a project's folder, and reads the pins that a bump is about."""

import os
from dataclasses import dataclass
from pathlib import Path

from ci_tool.base.errors import NotPinned, UsageError
from ci_tool.wheels.pins import survey_project, why_not_pinned
from ci_tool.wheels.pins.includes import LoadedFile
from ci_tool.wheels.pins.places import Place, Survey


@dataclass(frozen=True)
class Project:
    """A project's pins. All names of files are relative to its folder."""

    root: Path  # with links resolved
    whole: Survey
    chosen: Survey  # of the one file that was named, with its includes, or else `whole` again
    only_chosen_move: bool

    @property
    def files(self) -> dict[str, LoadedFile]:
        """Every file that has been read."""
        return self.whole.pins.files | self.chosen.pins.files

    @property
    def places(self) -> list[Place]:
        """Every place, once. A file that links reach under several names counts under one of them."""
        places = list(dict.fromkeys([*self.chosen.places, *self.whole.places]))
        name_by_path: dict[Path, str] = {}
        for place in places:
            name_by_path.setdefault(self.path_of(place.file), place.file)
        names = set(name_by_path.values())
        return [place for place in places if place.file in names]

    def path_of(self, name: str) -> Path:
        """Return where a file really is."""
        return (self.root / name).resolve()


def read_project(path: Path, pin_file: str | None) -> Project:
    """Read the project that is in a folder, or that a file belongs to. Raises NotPinned if it has no exact pin.

    If `path` is a file, only its pins move. In a folder, config.yaml's `pin_file` decides which version is the old one.
    """
    if path.is_dir():
        root = path.resolve()
        deciding = path / (pin_file or "")
    else:
        root = _root_above(path.parent.resolve() / path.name)
        deciding = path
    if not deciding.exists():
        raise UsageError(f"{deciding} does not exist", "Correct --project, or pin_file in config.yaml.")
    if deciding.is_dir():
        root = deciding.resolve()
        whole = chosen = survey_project(root)
    else:
        whole = survey_project(root)
        chosen = survey_project(root, only=os.path.relpath(deciding.parent.resolve() / deciding.name, root))
    if not chosen.places:
        raise NotPinned(
            why_not_pinned(chosen, deciding),
            "`bump` moves exact pins. Write flashinfer-python==VERSION, or name the file that has it with --project.",
        )
    return Project(root, whole=whole, chosen=chosen, only_chosen_move=not path.is_dir())


def _root_above(file: Path) -> Path:
    """Return the nearest folder that is the working folder or a repository, or else the file's own."""
    for folder in file.parents:
        if folder == Path.cwd() or (folder / ".git").exists():
            return folder
    return file.parent
