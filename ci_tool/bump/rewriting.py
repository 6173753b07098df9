"""Finds the bytes that spell a pin's version, and replaces them.

No format is parsed here. Each spelling of the old version is replaced on trial, and the file's own reader tells which
pins that changes. So a version is found wherever a reader gets it from, such as a variable or a constant, and a comment
or another package's equal version is left alone.
"""

import codecs
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from ci_tool.base.errors import UsageError
from ci_tool.base.limits import VERSIONS_IN_A_FILE
from ci_tool.base.spec import is_flashinfer, nightly_date
from ci_tool.base.text import decode, with_plain_line_ends
from ci_tool.wheels.pins.formats import Reader
from ci_tool.wheels.pins.mentions import file_name_in
from ci_tool.wheels.pins.model import BadFile, Pin
from ci_tool.wheels.pins.places import VERSION, Place, place_in, places_among

_BY_HAND = "Nothing was written. Change this pin by hand, and run the command again for the others."
_HASH = re.compile(r"(?i)#\w+=[0-9a-f]+|/[0-9a-f]{32,}/")
# These match the text of a line before a version, and after it.
_WHEEL_BEFORE = re.compile(r"(?i)flashinfer\w*-$")
_WHEEL_AFTER = re.compile(r"\S*(\.whl|\*)")
_COMMENT_BEFORE = re.compile(r"(^|\s)#")
_ASSIGNMENT_BEFORE = re.compile(
    r"""(?:\$\{(?P<defaulted>\w+):?=|(?:ENV\s+(?P<old_form>\w+)\s+)"""
    r"""|(?<![\w-])(?P<assigned>\w+)(?:\s*:\s*\w+)?\s*=\s*["']?(?:\$\{\w+:?-)?)["']?v?$"""
)
_LOOK_AROUND = 300  # characters

_Spelling = re.Match[str]


@dataclass(frozen=True)
class Rewrite:
    """The new content of one file."""

    name: str
    before: bytes
    after: bytes
    lines: list[int]  # those that change
    variables: dict[str, list[int]]  # those rewritten whose names are not FlashInfer's, with the lines that set them

    @property
    def text(self) -> str:
        """The new text, with plain line ends."""
        return with_plain_line_ends(decode(self.after))


def rewrite(name: str, data: bytes, reader: Reader, places: Sequence[Place], new: Version) -> Rewrite:
    """Move these places of one file to the new version. Raises UsageError unless the result reads as it should."""
    for place in places:
        _check_location(place, new)
    file = _File(name, data, reader, new)
    moving = {place.pin.text for place in places}
    has_wheel = any(place.location for place in places)

    chosen = []
    for spelling in file.spellings_of({place.version for place in places}):
        changed = file.pins_changed_by(spelling)
        if any(pin.text in moving for pin in changed):
            _refuse_other_packages(changed, f"{name}:{_line_of(spelling)}")
            chosen.append(spelling)
        elif has_wheel and _is_in_wheel_name(spelling):  # the downloaded copy, which the script installs or removes
            chosen.append(spelling)

    after = file.with_new_version(chosen)
    _verify(file.pins, file.read(after), places, new)
    return Rewrite(name, data, after, sorted({*map(_line_of, chosen)}), _variables_set_by(chosen))


class _File:
    """A file's bytes, as text from which the very same bytes can be made again."""

    def __init__(self, name: str, data: bytes, reader: Reader, new: Version) -> None:
        self._name = name
        self._reader = reader
        self._new = str(new)
        self._codec = _lossless_codec(data)
        self._text = data.decode(self._codec, "surrogatepass")
        self.pins = self.read(data)

    def read(self, data: bytes) -> list[Pin]:
        """Return the pins that the file would have with this content."""
        entries = self._reader(self._name, with_plain_line_ends(decode(data)))
        return [entry for entry in entries if isinstance(entry, Pin)]

    def spellings_of(self, versions: set[Version]) -> list[_Spelling]:
        spellings = [match for match in VERSION.finditer(self._text) if Version(match[0]) in versions]
        if len(spellings) > VERSIONS_IN_A_FILE:
            message = f"{self._name} holds the old version more than the limit of {VERSIONS_IN_A_FILE} times"
            raise UsageError(message, _BY_HAND)
        return spellings

    def pins_changed_by(self, spelling: _Spelling) -> list[Pin]:
        try:
            trial = self.read(self.with_new_version([spelling]))
        except BadFile:  # it was a number, such as the 0.6 of `threshold = 0.6`
            return []
        gone = Counter(pin.text for pin in self.pins) - Counter(pin.text for pin in trial)
        return [pin for pin in self.pins if pin.text in gone]

    def with_new_version(self, spellings: Sequence[_Spelling]) -> bytes:
        text = self._text
        for spelling in reversed(spellings):
            text = text[: spelling.start()] + self._new + text[spelling.end() :]
        return text.encode(self._codec, "surrogatepass")


def _lossless_codec(data: bytes) -> str:
    """Return a codec that keeps a byte order mark, and every byte that is not valid text."""
    encoding: str = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return "latin-1"  # a version is ASCII, so the real encoding of the rest does not matter
    if encoding in ("utf-16", "utf-32"):  # these have a mark, and UTF-32's little-endian one begins like UTF-16's
        encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
    try:
        data.decode(encoding, "surrogatepass")
    except UnicodeDecodeError:
        return "latin-1"
    return encoding


def _check_location(place: Place, new: Version) -> None:
    """Refuse a wheel's URL in which more than the version would have to change."""
    if place.location is None:
        return
    if _HASH.search(place.location):
        raise UsageError(f"{place.pin.where} pins a URL with a hash, which fits only the old wheel", _BY_HAND)
    folder = place.location.rpartition("/")[0]
    involves_nightly = nightly_date(place.version) or nightly_date(new)
    if involves_nightly and place.version.base_version in folder:
        # Upstream has a release under v0.7.0, and a nightly under nightly-v0.7.0-20261011.
        raise UsageError(f"{place.pin.where} pins a URL whose folder is named otherwise for a nightly", _BY_HAND)


def _refuse_other_packages(changed: Sequence[Pin], where: str) -> None:
    for pin in changed:
        if not _is_about_flashinfer(pin):
            raise UsageError(
                f"the version at {where} is FlashInfer's, and also that of {pin.text} ({pin.where})",
                "Nothing was written. Give FlashInfer a variable of its own.",
            )


def _is_about_flashinfer(pin: Pin) -> bool:
    if pin.requirement:
        return is_flashinfer(canonicalize_name(pin.requirement.name))
    if ".whl" in pin.text:  # another package's wheel may lie in a folder called flashinfer
        return "flashinfer" in file_name_in(pin.text).lower()
    return "flashinfer" in pin.text.lower()


def _verify(before: Sequence[Pin], after: Sequence[Pin], places: Sequence[Place], new: Version) -> None:
    """Raise UsageError unless the places that were to move have the new version, and all other pins are as before."""
    moving = {place.pin.text for place in places}
    expected = Counter(
        (place.package, new if place.pin.text in moving else place.version) for place in places_among(before)
    )
    found = Counter((place.package, place.version) for place in places_among(after))
    if found == expected and _other_packages(before) == _other_packages(after):
        return
    moved = {pin.where for pin in after if (place := place_in(pin)) and place.version == new}
    failed = next((place for place in places if place.pin.where not in moved), places[0])
    raise UsageError(f"{failed} cannot be moved to {new} by changing only its version", _BY_HAND)


def _other_packages(pins: Sequence[Pin]) -> list[str]:
    return sorted(pin.text for pin in pins if not _is_about_flashinfer(pin))


def _is_in_wheel_name(spelling: _Spelling) -> bool:
    before = _text_before(spelling)
    if _COMMENT_BEFORE.search(before) or not _WHEEL_BEFORE.search(before):
        return False
    return _WHEEL_AFTER.match(spelling.string, spelling.end(), spelling.end() + _LOOK_AROUND) is not None


def _variables_set_by(spellings: Sequence[_Spelling]) -> dict[str, list[int]]:
    lines_by_variable = defaultdict(list)
    for spelling in spellings:
        assignment = _ASSIGNMENT_BEFORE.search(_text_before(spelling))
        if not assignment:
            continue
        variable = assignment["assigned"] or assignment["defaulted"] or assignment["old_form"]
        if "flashinfer" not in variable.lower():
            lines_by_variable[variable].append(_line_of(spelling))
    return dict(lines_by_variable)


def _text_before(spelling: _Spelling) -> str:
    """Return what stands before a version on its line."""
    text = spelling.string[max(spelling.start() - _LOOK_AROUND, 0) : spelling.start()]
    return with_plain_line_ends(text).rpartition("\n")[2]


def _line_of(spelling: _Spelling) -> int:
    return with_plain_line_ends(spelling.string[: spelling.start()]).count("\n") + 1
