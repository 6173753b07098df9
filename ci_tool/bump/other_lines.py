"""Finds the lines that may have to move with the pin, and that only a person can judge."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from packaging.version import Version

from ci_tool.base.limits import PastLimit
from ci_tool.base.text import decode, read_bounded, shorten, with_plain_line_ends
from ci_tool.bump.model import Line
from ci_tool.wheels.pins.formats import size_limit
from ci_tool.wheels.pins.places import VERSION

_LINES_BEFORE = 2  # how far above a version FlashInfer's name may stand, as in a call over several lines
_LONGEST_LINE = 200  # characters that are shown
# The name to which a version is given, at the end of the text before it: `name==`, `name-` or `"name": "v`.
_OWNER = re.compile(r"""(?P<name>[A-Za-z][\w.-]*)(?:\[[\w,]*\])?["']?\s*(?:[=<>~]=+|[=:@-])\s*["']?v?$""")
# A name that leaves open whose version it is.
_NEUTRAL_NAME = re.compile(r"(?i)((min|max|minimum|required|expected)[-_]?)?(version|ver)?|default|value|tag|ref|rev")
_SHA256 = re.compile(r"(?<!@sha256:)\b[0-9a-f]{64}\b")  # but not the digest of an image
_SPACED_OPERATOR = re.compile(r" [+%] ")  # with which Python joins a requirement and its version


def read_searchable(root: Path, name: str, version: Version) -> str:
    """Return a file's text if it may hold the version, and else nothing, as for a binary, huge or unreadable file."""
    try:
        with (root / name).open("rb") as file:
            head = file.read(4096)
            if "\0" in head.decode(json.detect_encoding(head), "replace"):  # UTF-16 has NULs only as bytes
                return ""
            file.seek(0)
            data = read_bounded(file, name, size_limit(name))
    except (OSError, PastLimit):
        return ""
    if version.base_version.encode() not in data.replace(b"\0", b""):  # much faster than decoding
        return ""
    return with_plain_line_ends(decode(data))


def versions_in(text: str, version: Version) -> Iterator[re.Match[str]]:
    """Yield each spelling of this version. Here 0.6 is none of 0.6.0, since it is more likely a plain number."""
    return (match for match in VERSION.finditer(text) if str(Version(match[0])) == str(version))


def names_of_flashinfer(variables: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for FlashInfer's name and for these variables of its version, which other files may set too."""
    telling = [rf"\b{name}\b" for name in variables if len(name) > 1 and not _NEUTRAL_NAME.fullmatch(name)]
    return re.compile("|".join(["(?i:flashinfer)", *telling]))


def lines_with_old_version(name: str, text: str, old: Version, names: re.Pattern[str]) -> Iterator[Line]:
    """Yield each line that holds the version, with one of the names on it or just above it."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        starts = [match.start() for match in versions_in(line, old)]
        if not starts:
            continue
        above = " ".join(lines[max(index - _LINES_BEFORE, 0) : index])
        follows_the_name = names.search(above) and not _is_given_to_another(line, starts[0])
        if names.search(line) or follows_the_name:
            yield shown_line(name, index + 1, line)


def other_uses(name: str, text: str, variables: Mapping[str, Collection[int]]) -> Iterator[Line]:
    """Yield each line that uses one of the variables, other than in a word with FlashInfer's name.

    `variables` has the lines on which each is set.
    """
    before_name = r"(?<![\w.])" if name.endswith(".py") else r"\$\{?"
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("#"):
            continue
        words = _SPACED_OPERATOR.sub("+", line).split()
        rest = " ".join(word for word in words if "flashinfer" not in word.lower())
        used = (variable for variable, set_on in variables.items() if number not in set_on)
        if any(re.search(rf"{before_name}{variable}\b", rest) for variable in used):
            yield shown_line(name, number, line)


def checksums(name: str, text: str) -> Iterator[Line]:
    """Yield each line that has both FlashInfer's name and a SHA-256 hash, as a script that verifies a download has."""
    for number, line in enumerate(text.split("\n"), 1):
        if "flashinfer" in line.lower() and _SHA256.search(line) and not line.lstrip().startswith("#"):
            yield shown_line(name, number, line)


def shown_line(name: str, number: int, text: str) -> Line:
    """Return a line as it is listed."""
    return Line(file=name, line=number, text=shorten(text.strip(), _LONGEST_LINE))


def _is_given_to_another(line: str, start: int) -> bool:
    owner = _OWNER.search(line[max(start - 100, 0) : start])
    return owner is not None and not _NEUTRAL_NAME.fullmatch(owner["name"])
