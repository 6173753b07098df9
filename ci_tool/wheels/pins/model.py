"""What the readers of every format return, and the errors that they raise."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ci_tool.base.errors import UsageError
from ci_tool.base.limits import VALUE_LENGTH

_ARCHIVE_SUFFIXES = (".whl", ".tar.gz", ".zip")


@dataclass(frozen=True)
class Pin:
    """One requirement, path or URL."""

    text: str  # spelt as in a requirements file, whichever format it came from
    where: str  # FILE:LINE, or the option that gave it

    @functools.cached_property
    def requirement(self) -> Requirement | None:
        """The parsed text. None for a path or URL that comes without a name, and for text that is no requirement."""
        # A name such as a-1.0.zip would parse too, as the name of a package.
        is_file_name = self.text.endswith(_ARCHIVE_SUFFIXES) and "@" not in self.text
        if is_file_name or len(self.text) > VALUE_LENGTH:
            return None
        try:
            return Requirement(self.text)
        except (ValueError, RecursionError):
            return None


@dataclass(frozen=True)
class Include:
    """A requirements file that another file names."""

    name: str  # as it was written
    where: str  # FILE:LINE
    required: bool = True  # a script may name a file that exists only where it runs


Entry = Pin | Include


class ApplicablePin(NamedTuple):
    """A pin that names its package, and whose marker holds."""

    name: str  # of the package, normalised
    requirement: Requirement
    pin: Pin


class BadFile(UsageError):
    """A file cannot be read for its pins."""

    def __init__(self, where: str, reason: str, hint: str = "Correct the file.") -> None:
        super().__init__(f"{where}: {reason}", hint)
        self.where = where
        self.reason = reason


class UnknownFormat(BadFile):
    """No reader knows this kind of file."""

    def __init__(self, name: str) -> None:
        super().__init__(
            name,
            "ci-tool does not read this kind of file",
            "Pins are read from requirements files, pyproject.toml, uv.lock, poetry.lock, pylock.toml, setup.py, "
            "setup.cfg, conda environment files, Dockerfiles, shell scripts and JSON files of versions.",
        )


def applicable(pins: Iterable[Pin], markers: Mapping[str, str]) -> Iterator[ApplicablePin]:
    """Yield the pins that name a package, and that apply to the interpreter which `markers` describes."""
    for pin in pins:
        requirement = pin.requirement
        if requirement and marker_holds(requirement, markers):
            yield ApplicablePin(canonicalize_name(requirement.name), requirement, pin)


def marker_holds(requirement: Requirement, markers: Mapping[str, str]) -> bool:
    """Whether the requirement applies to this interpreter. A marker that has no meaning rules nothing out."""
    try:
        return requirement.marker is None or requirement.marker.evaluate(markers)
    except (UndefinedComparison, UndefinedEnvironmentName, KeyError):
        return True


def with_marker(requirement: str, marker: object) -> str:
    """Append a marker to the text of a requirement, if there is one."""
    if not marker:
        return requirement
    return f"{requirement} ; {marker}"
