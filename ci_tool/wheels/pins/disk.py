"""Reads the pins of a project that is on this machine. Throughout, `markers` describes the interpreter under test."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ci_tool.base.errors import NotPinned, UsageError
from ci_tool.base.spec import Spec
from ci_tool.base.text import read_text
from ci_tool.wheels.pins import requirements
from ci_tool.wheels.pins.formats import SEARCHED, is_further_file, size_limit
from ci_tool.wheels.pins.includes import LoadedFile, PinFileLoader
from ci_tool.wheels.pins.model import BadFile, Pin
from ci_tool.wheels.pins.places import Survey
from ci_tool.wheels.pins.project import ProjectPins, find_pins, find_project_pins, list_pins, may_name_flashinfer
from ci_tool.wheels.pins.tree import own_files

# For a file that -r names, uv goes by these suffixes. It takes any other file for a requirements file.
SUFFIXES_KNOWN_TO_UV = (".toml", ".py", ".cfg")


class PinnedSpec(NamedTuple):
    """The one FlashInfer that a project pins."""

    spec: Spec
    where: str  # FILE:LINE


def project_files(project: Path) -> list[Path]:
    """Return the files to search in a folder, or the one file that was named."""
    if not project.is_dir():
        return [project]
    paths = (path for pattern in SEARCHED for path in sorted(project.glob(pattern)))
    return list(dict.fromkeys(filter(os.path.isfile, paths)))


def is_marked_as_project(folder: Path) -> bool:
    """Whether a folder is a repository or has ci-tool's settings. Any other may be a home, or a whole disk."""
    return any(os.path.lexists(folder / mark) for mark in (".git", ".ci-tool"))


def project_pins(project: Path, markers: Mapping[str, str], *, with_further: bool = True) -> ProjectPins:
    """Return what a folder, or a single file, says about FlashInfer.

    A single file that cannot be read raises UsageError. Those in a folder are listed in the result's `unreadable`.
    The search for further files goes through all folders.
    """
    if not project.exists():
        raise UsageError(f"{project} does not exist", "Correct --project, or pin_file in config.yaml.")
    names = list(map(str, project_files(project)))
    if project.is_dir() and with_further:
        return find_project_pins(names, lambda: _further_files(project), _read_file, markers, find_wheel=_find_wheel)
    return find_pins(names, _read_file, markers, named=not project.is_dir(), find_wheel=_find_wheel)


def survey_project(root: Path, only: str | None = None) -> Survey:
    """Return every place in which the project at `root` states FlashInfer's version. Names are relative to `root`.

    With `only`, just that file and its includes are read, and one that cannot be read raises UsageError.
    """
    if only:
        names = [only]
    else:
        further = [path for path in _further_files(root) if may_name_flashinfer(path, _read_file)]
        paths = [*map(str, project_files(root)), *further]
        names = list(dict.fromkeys(os.path.relpath(path, root) for path in paths))
    pins = find_pins(
        names,
        lambda name: _read_file(str(root / name)),
        markers=None,
        named=bool(only),
        find_wheel=lambda path: _find_wheel(str(root / path)),
    )
    return Survey.of(pins)


def _further_files(root: Path) -> list[str]:
    return [str(root / name) for name in own_files(root) if is_further_file(name)]


def pinned_spec(project: Path, markers: Mapping[str, str], *, with_further: bool = True) -> PinnedSpec:
    """Return the one FlashInfer that the project pins. Raises NotPinned if it pins none, and UsageError for several."""
    return required_pin(project_pins(project, markers, with_further=with_further), project)


def required_pin(pins: ProjectPins, project: Path) -> PinnedSpec:
    """Return the exact pin among those read from the project, or raise NotPinned with what was found instead."""
    pin = pins.exact_pin()
    if pin:
        return PinnedSpec(pin.spec, pin.where)
    hint = "Pin it as flashinfer-python==VERSION, or name the file that pins it with --project."
    if pins.passed_over:
        raise NotPinned(f"the project's pins disagree: {list_pins([*pins.ranges, *pins.passed_over])}", hint)
    raise NotPinned(why_not_pinned(pins, project), hint)


def why_not_pinned(found: ProjectPins | Survey, project: Path) -> str:
    """Say what a project that has no exact pin has instead."""
    if found.unreadable:
        return f"cannot read a FlashInfer pin from {found.unreadable[0]}"
    message = f"no exact FlashInfer pin in {project.absolute()}"
    if found.ranges:
        message += f", only {list_pins(found.ranges)}"
    return message


def read_pins(path: Path) -> list[Pin]:
    """Return the pins of a file that is to be installed, and of its includes. Raises UsageError."""
    return [pin for file in _load_as_uv_would(path).values() for pin in file.pins]


def included_files(path: Path) -> list[str]:
    """Return the normalised names of a file that is to be installed, and of all that it includes."""
    return list(_load_as_uv_would(path))


def _load_as_uv_would(path: Path) -> dict[str, LoadedFile]:
    """Load a file that -r or -c names, and its includes. Return them by name."""
    is_device = path.is_char_device() and not path.samefile(os.devnull)
    if path.is_fifo() or is_device:
        raise BadFile(str(path), "it is a pipe or a device, and has to be read several times", "Save it to a file.")
    loader = PinFileLoader(_read_file, strict=True)
    if path.suffix in SUFFIXES_KNOWN_TO_UV:
        loader.load(str(path))
    else:
        loader.load(str(path), requirements.read)
    return loader.files


def _read_file(name: str) -> str | None:
    """Return a file's text, or None if there is no such file."""
    if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises for a name that is too long)
        return None
    try:
        return read_text(Path(name), size_limit(name))
    except OSError as error:
        raise BadFile(name, error.strerror or "it cannot be opened", "Check its permissions.") from None


def _find_wheel(path: str) -> str | None:
    """Return the URL of the file at this path, or None if there is none."""
    path = os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if not os.path.isfile(path):  # noqa: PTH113 (as above)
        return None
    return Path(path).absolute().as_uri()
