"""Decides what one pin says about FlashInfer: an exact wheel, a range, or something that cannot be read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from ci_tool.base import redact
from ci_tool.base.errors import UsageError
from ci_tool.base.limits import FILE_NAME_LENGTH
from ci_tool.base.spec import PROJECT_NAMES, Spec, as_url
from ci_tool.base.text import shorten
from ci_tool.wheels.pins.model import Pin, marker_holds

FindWheel = Callable[[str], str | None]
"""Returns the URL of the wheel at a path, or None if it cannot be had."""

# FlashInfer's name, but not in flashinfer-cubin, the host flashinfer.ai or the organisation flashinfer-ai.
_NAME = re.compile(r"(?i)(?<![a-z0-9_])flashinfer(?:[-_.]python)?(?![-_]?[a-z]|\.ai)")
_NAME_WITH_VERSION = re.compile(
    # The full name and any extras, before an operator or the version in a wheel's name.
    r"""(?<![\w-])(?:(?i:flashinfer[-_.]python)(?:\[[\w, -]*+\])?["']?\s*+(?:[=<>~@:]|-[\d$*])"""
    # The bare name is a common key and variable too, so after a single `=` it needs a table or a version.
    r"""|flashinfer(?:[=<>~]=|["']?\s*+=\s*+(?:\{|["']?v?\d+\.|["'][=<>~^*$])))"""
)
_COMMENT = re.compile(r"(?:^|\s)#")


@dataclass(frozen=True)
class ExactPin:
    """A pin of one version, or of one wheel by its URL."""

    spec: Spec
    version: Version  # for a URL, the one in the wheel's name
    text: str  # as the pin has it
    where: str


@dataclass(frozen=True)
class RangePin:
    """A pin that allows several versions."""

    specifier: SpecifierSet  # empty if the project names FlashInfer without any version
    text: str  # as the pin has it
    where: str


@dataclass(frozen=True)
class UnreadableMention:
    """A place that may pin FlashInfer, but does not show which wheel it means."""

    where: str  # FILE or FILE:LINE
    reason: str

    def __str__(self) -> str:
        return f"{self.where}: {self.reason}"


Mention = ExactPin | RangePin | UnreadableMention


class WheelName(NamedTuple):
    """What a wheel's file name says."""

    package: str  # normalised
    version: Version


def mention_in(pin: Pin, markers: Mapping[str, str] | None, find_wheel: FindWheel) -> Mention | None:
    """Return what the pin says about FlashInfer, if anything. With `markers` None, it counts on every platform."""
    requirement = pin.requirement
    if requirement is None:
        if not names_flashinfer(pin.text):
            return None
        location = pin.text.partition(";")[0].strip()
        return _mention_of_wheel(pin, location, find_wheel)
    if not requires_flashinfer(pin):
        return None
    if markers is not None and not marker_holds(requirement, markers):
        return None
    if requirement.url:
        return _mention_of_wheel(pin, requirement.url, find_wheel)
    return _mention_of_versions(pin, requirement.specifier)


def requires_flashinfer(pin: Pin) -> bool:
    """Whether the pin is a valid requirement of FlashInfer, on whichever platform."""
    return pin.requirement is not None and canonicalize_name(pin.requirement.name) in PROJECT_NAMES


def names_flashinfer(text: str) -> bool:
    """Whether text that is no valid requirement, such as a path or URL, is about FlashInfer itself."""
    if ".whl" in text:
        text = file_name_in(text)  # another package's wheel may lie in a folder called flashinfer
    without_extras = text.partition("[")[0]  # `.[flashinfer]` is an extra of the project's
    return _NAME.search(without_extras) is not None


def missed_mention(name: str, text: str, reason: str) -> UnreadableMention | None:
    """Find a line that gives FlashInfer a version, in a file from which no reader got one."""
    for number, line in enumerate(text.split("\n"), 1):
        code = _COMMENT.split(line, maxsplit=1)[0]
        if _NAME_WITH_VERSION.search(code):
            return UnreadableMention(f"{name}:{number}", reason)
    return None


def wheel_in(location: str) -> WheelName | None:
    """Return the package and version that a wheel's path or URL names, or None if it names no wheel."""
    name = file_name_in(location)
    if len(name) > FILE_NAME_LENGTH:
        return None
    try:
        package, version, _, _ = parse_wheel_filename(name)
    except ValueError:
        return None
    return WheelName(package, version)


def file_name_in(location: str) -> str:
    """Return the last part of a path or URL, without any query, fragment or extras."""
    path = re.split(r"[?#\[]", location)[0]
    return unquote(path.rpartition("/")[2])


def exact_version(specifier: SpecifierSet) -> Version | None:
    """Return the one version that a specifier asks for, or None if it allows several or none."""
    try:
        version = Version(_exact_clauses(specifier)[0])
    except (IndexError, ValueError):  # `===` takes any text
        return None
    return version if specifier.contains(version, prereleases=True) else None


def _exact_clauses(specifier: SpecifierSet) -> list[str]:
    return [clause.version for clause in specifier if clause.operator in ("==", "===") and "*" not in clause.version]


def _mention_of_versions(pin: Pin, specifier: SpecifierSet) -> Mention:
    if not _exact_clauses(specifier):
        return RangePin(specifier, pin.text, pin.where)
    version = exact_version(specifier)
    if version is None:
        return _unreadable(pin, "allows no version")
    return ExactPin(spec=Spec("version", version=version), version=version, text=pin.text, where=pin.where)


def _mention_of_wheel(pin: Pin, location: str, find_wheel: FindWheel) -> Mention:
    if "$" in location:
        return _unreadable(pin, "depends on a value that is not known until it runs")
    wheel = wheel_in(location)
    if wheel is None:
        return _unreadable(pin, "names neither a version nor a wheel")
    url = location if "://" in location else find_wheel(location)
    if url is None:
        return _unreadable(pin, "is a file that cannot be fetched from here")
    try:
        spec = Spec("wheel", url=as_url(url, "its URL"))
    except UsageError as error:
        return UnreadableMention(pin.where, error.message)
    return ExactPin(spec=spec, version=wheel.version, text=pin.text, where=pin.where)


def _unreadable(pin: Pin, reason: str) -> UnreadableMention:
    redact.remember_url(pin.text)  # the message quotes it, and it may be a URL with a password
    return UnreadableMention(pin.where, f"`{shorten(pin.text, 200)}` {reason}")
