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
from ci_tool.wheels.pins.mentions import ExactPin
from ci_tool.wheels.pins.model import BadFile, Pin
from ci_tool.wheels.pins.places import Survey
from ci_tool.wheels.pins.project import ProjectPins, find_pins, list_pins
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


def project_pins(project: Path, markers: Mapping[str, str]) -> ProjectPins:
    """Return what a folder, or a single file, says about FlashInfer.

    A single file that cannot be read raises UsageError. Those in a folder are listed in the result's `unreadable`.
    """
    if not project.exists():
        raise UsageError(f"{project} does not exist", "Correct --project, or pin_file in config.yaml.")
    names = map(str, project_files(project))
    return find_pins(names, _read_file, markers, named=not project.is_dir(), find_wheel=_find_wheel)


def survey_project(root: Path, only: str | None = None) -> Survey:
    """Return every place in which the project at `root` states FlashInfer's version. Names are relative to `root`.

    With `only`, just that file and its includes are read, and one that cannot be read raises UsageError.
    """
    if only:
        names = [only]
    else:
        names = [os.path.relpath(path, root) for path in (*project_files(root), *_further_files(root))]
    pins = find_pins(
        names,
        lambda name: _read_file(str(root / name)),
        markers=None,
        named=bool(only),
        find_wheel=lambda path: _find_wheel(str(root / path)),
    )
    return Survey.of(pins)


def _further_files(root: Path) -> list[Path]:
    """Return the files that name FlashInfer, among those outside the usual ones that may pin it."""
    usual = set(project_files(root))
    paths = (root / name for name in own_files(root) if is_further_file(name))
    return [path for path in paths if path not in usual and _may_name_flashinfer(path)]


def _may_name_flashinfer(path: Path) -> bool:
    try:
        return "flashinfer" in (_read_file(str(path)) or "").lower()
    except UsageError:  # loading the file will report this
        return True


def pinned_spec(project: Path, markers: Mapping[str, str]) -> PinnedSpec:
    """Return the one FlashInfer that the project pins. Raises NotPinned if it pins none, and UsageError for several."""
    return required_pin(project_pins(project, markers), project)


def required_pin(pins: ProjectPins, project: Path) -> PinnedSpec:
    """Return the exact pin among those read from the project, or raise NotPinned with what was found instead."""
    pin = pins.exact_pin() or further_pin(project)
    if pin:
        return PinnedSpec(pin.spec, pin.where)
    hint = "Pin it as flashinfer-python==VERSION, or name the file that pins it with --project."
    if pins.unreadable:
        raise NotPinned(f"cannot read a FlashInfer pin from {pins.unreadable[0]}", hint)
    message = f"no exact FlashInfer pin in {project.absolute()}"
    if pins.ranges:
        message += f", only {list_pins(pins.ranges)}"
    raise NotPinned(message, hint)


def further_pin(project: Path) -> ExactPin | None:
    """Return the exact pin outside a folder's usual files, for a project that has none in them.

    Raises NotPinned if there are several, since nothing says that any of them is the project's.
    """
    if not project.is_dir():
        return None
    try:
        return find_pins(map(str, _further_files(project)), _read_file, {}, find_wheel=_find_wheel).exact_pin()
    except UsageError as error:
        raise NotPinned(error.message, error.hint) from None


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
