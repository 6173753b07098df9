"""Finds a project's folder, and reads the pins that a bump is about."""

from dataclasses import dataclass
from pathlib import Path

from ci_tool.base.errors import NotPinned, UsageError
from ci_tool.wheels.pins import survey_project
from ci_tool.wheels.pins.includes import LoadedFile
from ci_tool.wheels.pins.places import Place, Survey
from ci_tool.wheels.pins.project import list_pins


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


def read_project(path: Path, *, only_this_file: bool) -> Project:
    """Read the project that is in a folder, or that a file belongs to. Raises NotPinned if it has no exact pin.

    A file decides which version is the old one. With `only_this_file`, the pins in other files stay as they are.
    """
    if not path.exists():
        raise UsageError(f"{path} does not exist", "Correct --project, or pin_file in config.yaml.")
    if path.is_dir():
        root = path.resolve()
        survey = survey_project(root)
        project = Project(root, whole=survey, chosen=survey, only_chosen_move=False)
    else:
        file = path.parent.resolve() / path.name
        root = _root_above(file)
        chosen = survey_project(root, only=str(file.relative_to(root)))
        project = Project(root, whole=survey_project(root), chosen=chosen, only_chosen_move=only_this_file)
    if not project.chosen.places:
        raise _no_pin(project.chosen, path)
    return project


def _root_above(file: Path) -> Path:
    """Return the nearest folder that is the working folder or a repository, or else the file's own."""
    for folder in file.parents:
        if folder == Path.cwd() or (folder / ".git").exists():
            return folder
    return file.parent


def _no_pin(survey: Survey, path: Path) -> NotPinned:
    hint = "`bump` moves exact pins. Write flashinfer-python==VERSION, or name the file that has it with --project."
    if survey.unreadable:
        return NotPinned(f"cannot read a FlashInfer pin from {survey.unreadable[0]}", hint)
    message = f"no exact FlashInfer pin in {path.absolute()}"
    if survey.ranges:
        message += f", only {list_pins(survey.ranges)}"
    return NotPinned(message, hint)
