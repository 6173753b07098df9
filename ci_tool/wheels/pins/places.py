"""Finds each place that fixes the version of FlashInfer or of a companion. `check` compares them, `bump` moves them.

A companion is a package of prebuilt kernels. FlashInfer uses one only if its version is FlashInfer's own.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from ci_tool.base import redact
from ci_tool.base.spec import PROJECT_NAMES, is_flashinfer
from ci_tool.wheels.pins.generated import is_lock_file
from ci_tool.wheels.pins.mentions import RangePin, UnreadableMention, exact_version, file_name_in
from ci_tool.wheels.pins.model import Pin, marker_holds
from ci_tool.wheels.pins.project import ProjectPins

VERSION = re.compile(
    r"(?<![0-9.])[0-9]{1,9}+(?:\.[0-9]{1,9}+)++"
    r"(?:[-_.]?(?:a|b|rc)[0-9]{1,9}+)?+(?:[-_.]?post[0-9]{1,9}+)?+(?:[-_.]?dev[0-9]{1,9}+)?+(?![0-9])",
    re.IGNORECASE,
)
"""Matches the whole of a version in any text, without a local part such as +cu130."""

# These two also take text of which only a later part is unknown, as in `flashinfer-jit-cache==0.7.0+${CUDA}`.
_WHEEL_NAME = re.compile(rf"(?P<package>\w++)-(?P<version>{VERSION.pattern})[-+].*\.whl", re.IGNORECASE)
_WITH_UNKNOWN_LOCAL_PART = re.compile(
    rf"(?P<package>[\w.-]++)(?:\[[^]]*+\])?===?(?P<version>{VERSION.pattern})\+\w*+\$.*", re.IGNORECASE
)


@dataclass(frozen=True)
class Place:
    """A pin of one version of FlashInfer or of a companion."""

    pin: Pin
    package: str  # normalised
    version: Version  # without a local part
    location: str | None = None  # the path or URL, if it pins a wheel

    @property
    def file(self) -> str:
        """The name of the file that it is in."""
        return split_where(self.pin.where)[0]

    @property
    def applies_here(self) -> bool:
        """Whether it has no marker that rules out this machine."""
        return self.pin.requirement is None or marker_holds(self.pin.requirement, {})

    def __str__(self) -> str:
        return f"{self.pin.text} ({self.pin.where})"


@dataclass(frozen=True)
class Disagreement:
    """A pin that does not allow the version which most of a project's places have."""

    where: str  # FILE:LINE
    text: str
    other: Place  # the first place with that version


@dataclass(frozen=True)
class Survey:
    """All that some files say about the version of FlashInfer, on any platform."""

    pins: ProjectPins
    places: Sequence[Place]

    @classmethod
    def of(cls, pins: ProjectPins) -> "Survey":
        """Pick out the places among these pins."""
        return cls(pins, places_among(pins.all_pins))

    @property
    def lock_files(self) -> set[str]:
        """The files with a place that only a tool can change."""
        return {name for name in {place.file for place in self.places} if is_lock_file(name, self.pins.files[name])}

    @property
    def ranges(self) -> list[RangePin]:
        """The ranges of FlashInfer and its companions that apply to this machine."""
        ranges = []
        for pin in self.pins.all_pins:
            requirement = pin.requirement
            if not requirement or not is_flashinfer(canonicalize_name(requirement.name)):
                continue
            if marker_holds(requirement, {}) and not place_in(pin):
                ranges.append(RangePin(requirement.specifier, pin.text, pin.where))
        return ranges

    @property
    def unreadable(self) -> list[UnreadableMention]:
        """The mentions that show no version. A wheel that cannot be fetched still shows one."""
        known = {place.pin.where for place in self.places}
        return [mention for mention in self.pins.unreadable if mention.where not in known]

    def disagreements(self, *, with_ranges: bool = True) -> list[Disagreement]:
        """Return the places that have another version than most, and the ranges that rule that version out."""
        places = for_this_machine(self.places)
        if not places:
            return []
        # Lock files follow the other files, and companions follow FlashInfer, so they count only if nothing else does.
        lock_files = self.lock_files
        edited = [place for place in places if place.file not in lock_files] or places
        own_places = [place for place in edited if place.package in PROJECT_NAMES] or edited
        [(version, _)] = Counter(place.version for place in own_places).most_common(1)
        leading = next(place for place in own_places if place.version == version)
        differing: list[Pin | RangePin] = [place.pin for place in places if place.version != version]
        if with_ranges:
            differing += [pin for pin in self.ranges if not pin.specifier.contains(version, prereleases=True)]
        return list(dict.fromkeys(Disagreement(pin.where, pin.text, leading) for pin in differing))


def places_among(pins: Iterable[Pin]) -> list[Place]:
    """Return the place of each pin that is one."""
    return list(filter(None, map(place_in, pins)))


def place_in(pin: Pin) -> Place | None:
    """Return the pin as a place, unless it is of another package or fixes no version."""
    if "flashinfer" not in pin.text.lower():
        return None
    redact.remember_url(pin.text)  # messages quote it, and it may be a URL with a password
    requirement = pin.requirement
    if requirement and not requirement.url:
        version = exact_version(requirement.specifier)
        return _place(pin, requirement.name, version.public) if version else None
    if partly_known := _WITH_UNKNOWN_LOCAL_PART.fullmatch(pin.text):
        return _place(pin, partly_known["package"], partly_known["version"])
    location = pin.text.partition(";")[0].strip()
    if requirement and requirement.url:
        location = requirement.url
    if wheel := _WHEEL_NAME.fullmatch(file_name_in(location)):
        return _place(pin, wheel["package"], wheel["version"], location)
    return None


def for_this_machine(places: Sequence[Place]) -> Sequence[Place]:
    """Return the places that apply here, or all of them for a project that is only for other platforms."""
    return [place for place in places if place.applies_here] or places


def split_where(where: str) -> tuple[str, int]:
    """Return the file and the line of FILE:LINE. For FILE alone, the line is 1."""
    file, _, line = where.rpartition(":")
    if file and line.isdecimal():
        return file, int(line)
    return where, 1


def _place(pin: Pin, package: str, version: str, location: str | None = None) -> Place | None:
    package = canonicalize_name(package)
    if not is_flashinfer(package):
        return None
    return Place(pin, package, Version(version), location)
