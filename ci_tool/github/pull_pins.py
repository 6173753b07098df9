"""Reads which FlashInfer a pull request asks for, and finds the places where it may ask for an untested one."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ci_tool.base.errors import UsageError
from ci_tool.base.spec import PROJECT_NAMES
from ci_tool.base.text import decode
from ci_tool.config.project import FOLDER
from ci_tool.github.repository import Repository
from ci_tool.wheels.pins import (
    ExactPin,
    ProjectPins,
    RangePin,
    find_pins,
    find_project_pins,
    is_further_file,
    is_project_file,
)
from ci_tool.wheels.pins.places import for_this_machine, places_among

_MOST_FILES = 200  # each costs a request
_PIN_FILE_SETTING = "pin_file in config.yaml"
# No pin is read from these, but a project may install FlashInfer with them.
_BUILD_FILES = (
    *("*makefile*", "*.mk", "justfile", "jenkinsfile*", "noxfile.py", "tasks.py", "install*.py", "*version*.json"),
    *("*.ini", "*.cfg", "*.toml", "*.lock", "*.yml", "*.yaml", "*.env", ".env*", "*.bash", "*.bat", "*.ps1"),
    *("*.bazel", "*.bzl", "*.cmake", "cmakelists.txt", "*.hcl", "*.nix"),
)
# FlashInfer as the name of a package or of its version, as opposed to a word in a sentence.
_PACKAGE_MENTION = re.compile(r"(?i)flashinfer(?:[-_.](?:python|cubin|jit)|_version|\s*[=<>~]=)")
# FlashInfer with a version after it, in any language.
_VERSION_MENTION = re.compile(
    r"""
      flashinfer(?:[-_.]python)?(?:\[[\w,\ -]*+\])?\s*+[=<>~]=              # flashinfer-python[cu13]>=0.7
    | flashinfer[-_.]python["']?\s*+[-=<>@:]                                # "flashinfer-python": "0.7"
    | flashinfer_?(?:version|ver|ref|git_ref|tag|commit)["']?\s*+[:?]?[:=]  # FLASHINFER_VERSION ?= 0.7
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class CommitFiles:
    """The files of one commit, which are fetched only when they are read."""

    blobs: Mapping[str, str | None]  # every path, with the hash of its contents where that is known
    read: Callable[[str], str | None]  # returns the text at a path, or None if no file is there

    @classmethod
    def at(cls, repository: Repository, ref: str, *, like: "CommitFiles | None" = None) -> Self:
        """List the files of a branch or commit. A file that is the same in `like` is fetched only once for both."""
        blobs = repository.tree(ref)

        @functools.cache
        def read(path: str) -> str | None:
            if path not in blobs:
                return None
            if like and blobs[path] and blobs[path] == like.blobs.get(path):
                return like.read(path)
            return decode(repository.file(path, ref) or b"")

        return cls(blobs, read)

    def differs(self, other: "CommitFiles", path: str) -> bool:
        """Whether the other commit lacks this file, or has other contents in it."""
        if path not in other.blobs:
            return True
        if self.blobs.get(path) and other.blobs[path]:
            return self.blobs[path] != other.blobs[path]
        return self.read(path) != other.read(path)


@dataclass(frozen=True)
class WheelRequest:
    """The wheel that installing a commit would give."""

    spec: str = "release"  # as for --flashinfer
    within: str = ""  # the range that the release has to be in

    def __str__(self) -> str:
        if self.within:
            return f"the newest release in {self.within}"
        return self.spec


def requested_wheel(commit: CommitFiles, pin_file: str | None) -> WheelRequest | None:
    """Return the wheel that a commit asks for, or None if it does not name FlashInfer.

    Raises UsageError if it names FlashInfer in a way that gives no one wheel, since a guess could pass the wrong one.
    """
    pins = _read_pins(commit, pin_file, markers={})
    if not _readable_mentions(pins):  # the project may be for another platform or Python than the bot's
        pins = _read_pins(commit, pin_file, markers=None)
    try:
        pin = pins.exact_pin()
    except UsageError as error:
        raise UsageError(error.message, f"Make them agree, or name one file with {_PIN_FILE_SETTING}.") from None
    if pin:
        if pin.spec.url and not pin.spec.url.startswith("https://"):
            raise UsageError(f"{pin.where} pins a wheel that the bot cannot fetch", "Pin a version, or an https URL.")
        return WheelRequest(pin.spec.url or str(pin.version))
    if pins.unreadable:
        raise UsageError(
            f"cannot read a FlashInfer pin from {pins.unreadable[0]}",
            f"Correct the file, or name another with {_PIN_FILE_SETTING}.",
        )
    if pins.ranges:
        specifiers = [str(mention.specifier) for mention in pins.ranges if mention.specifier]
        return WheelRequest(within=str(SpecifierSet(",".join(specifiers))))
    if pin_file:
        raise UsageError(f"{pin_file} does not name FlashInfer", f"Correct it, or {_PIN_FILE_SETTING}.")
    return None


def untested_pin_changes(head: CommitFiles, base: CommitFiles, pin_file: str | None, version: str) -> Iterator[str]:
    """Describe each mention of FlashInfer that the pull request changes, and that this version may not satisfy.

    Without a `pin_file`, this covers files in any folder, and not only those that are searched for the pin.
    """
    if pin_file:
        head_pins = _read_pins(head, pin_file, markers=None)
        base_pins = find_pins([pin_file], base.read, markers=None)
    else:
        watched = [path for path in head.blobs if _is_watched(path)]
        changed = [path for path in watched if head.differs(base, path)]
        if len(changed) > _MOST_FILES:
            yield f"over {_MOST_FILES} changed files could move FlashInfer. Set {_PIN_FILE_SETTING}"
            return
        pin_files = _usual_pin_files(head)
        for path in changed:
            if _is_json_of_versions(path):
                pin_files.append(path)
            if not _may_hold_pins(path):
                yield from _new_version_in_build_file(path, head=head, base=base, version=version)
            elif _PACKAGE_MENTION.search(head.read(path) or ""):
                pin_files.append(path)
        head_pins = find_pins(pin_files, head.read, markers=None)
        base_pins = find_pins(pin_files, base.read, markers=None)

    yield from _new_unsatisfied_mentions(head_pins, base_pins, version)
    yield from _companions_of_another_version(head_pins, base_pins, version)
    for unreadable in head_pins.unreadable:
        if head.differs(base, _file_of(unreadable.where)):
            yield f"a file may pin another FlashInfer: {unreadable}"


def pins_elsewhere(head: CommitFiles, version: str) -> Iterator[str]:
    """For a commit in which no pin is found, describe each other mention that this version may not satisfy."""
    paths = [path for path in head.blobs if _is_build_file(path) or _is_named_for_pins(path)]
    nearest_to_root = sorted(paths, key=lambda path: path.count("/"))[:_MOST_FILES]
    # Beside an empty commit, every mention counts as a changed one.
    empty = CommitFiles({}, lambda path: None)
    return untested_pin_changes(
        CommitFiles(dict.fromkeys(nearest_to_root), head.read), empty, pin_file=None, version=version
    )


def _new_unsatisfied_mentions(head_pins: ProjectPins, base_pins: ProjectPins, version: str) -> Iterator[str]:
    """Describe each pin or range that is new to its file, and that rules out this version."""
    old_mentions = {(_file_of(mention.where), mention.text) for mention in _readable_mentions(base_pins)}
    for mention in _readable_mentions(head_pins):
        is_new = (_file_of(mention.where), mention.text) not in old_mentions
        if is_new and not _admits(mention, Version(version)):
            yield f"{mention.where} asks for {mention.text}, and the wheel is {version}"


def _companions_of_another_version(head_pins: ProjectPins, base_pins: ProjectPins, version: str) -> Iterator[str]:
    """If the pull request moves any pin, describe each pin of prebuilt kernels that does not fit this version.

    A run leaves those packages out, so it would pass, and FlashInfer refuses them once the project is installed.
    """
    places = places_among(head_pins.all_pins)
    old_places = {(place.file, place.pin.text) for place in places_among(base_pins.all_pins)}
    if all((place.file, place.pin.text) in old_places for place in places):
        return
    tested = Version(Version(version).public)
    for place in for_this_machine(places):
        if place.package not in PROJECT_NAMES and place.version != tested:
            yield f"{place.pin.where} asks for {place.pin.text}, and the wheel is {version}"


def _new_version_in_build_file(path: str, *, head: CommitFiles, base: CommitFiles, version: str) -> Iterator[str]:
    """Describe the first new line that gives FlashInfer a version, unless it names the one that is tested."""
    text = head.read(path) or ""
    if not _VERSION_MENTION.search(text):
        return
    old_lines = {line.strip() for line in (base.read(path) or "").splitlines()}
    # The version on its own: 0.6.0 is not in 10.6.0 or in 0.6.0.post1.
    tested_version = re.compile(rf"(?<![\d.]){re.escape(version)}(?!\.?\w)")
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() in old_lines:
            continue
        code = line.partition("#")[0]
        if _VERSION_MENTION.search(code) and not tested_version.search(code):
            yield f"{path}:{number} may pin another FlashInfer, and the wheel is {version}"
            return


def _read_pins(commit: CommitFiles, pin_file: str | None, *, markers: Mapping[str, str] | None) -> ProjectPins:
    """Read the `pin_file`, or else the files that `pinned` would.

    With empty `markers`, only the requirements for this machine count. With None, all of them do.
    """
    if pin_file:
        if posixpath.normpath(pin_file) not in commit.blobs:
            raise UsageError(f"there is no {pin_file}", f"Restore it, or correct {_PIN_FILE_SETTING}.")
        return find_pins([pin_file], commit.read, markers, named=True)
    paths = _usual_pin_files(commit)
    if len(paths) > _MOST_FILES:
        raise UsageError(f"over {_MOST_FILES} files could hold the pin", f"Set {_PIN_FILE_SETTING}.")
    return find_project_pins(paths, lambda: _further_pin_files(commit), commit.read, markers)


def _usual_pin_files(commit: CommitFiles) -> list[str]:
    """Return the files that `--flashinfer pinned` searches first."""
    return [path for path in commit.blobs if is_project_file(path)]


def _further_pin_files(commit: CommitFiles) -> list[str]:
    """Return the files that it searches next, or none if they are too many to be read in full."""
    paths = [path for path in commit.blobs if is_further_file(path)]
    if len(paths) > _MOST_FILES:
        return []
    return paths


def _is_watched(path: str) -> bool:
    return _may_hold_pins(path) or _is_build_file(path) or _is_json_of_versions(path)


def _is_json_of_versions(path: str) -> bool:
    """Whether the file is like docker/versions.json, where the name and the version may stand on different lines."""
    return path.endswith(".json") and is_further_file(path)


def _may_hold_pins(path: str) -> bool:
    """Whether pins can be read from a file of this name, whichever folder it is in."""
    file = PurePosixPath(path)
    if is_project_file(file.name):
        return True
    return file.suffix in (".txt", ".in") and file.name != "CMakeLists.txt"


def _is_named_for_pins(path: str) -> bool:
    """Like `_may_hold_pins`, without the text files that are more likely data."""
    if path.endswith(".txt") and not re.search("req|constraint|dep", path):
        return False
    return _may_hold_pins(path)


def _is_build_file(path: str) -> bool:
    if path.startswith(f"{FOLDER}/"):  # ci-tool's own settings install nothing
        return False
    name = PurePosixPath(path).name.lower()
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _BUILD_FILES)


def _readable_mentions(pins: ProjectPins) -> list[ExactPin | RangePin]:
    return [*pins.exact, *pins.ranges]


def _file_of(where: str) -> str:
    """Return the file of a place such as requirements.txt:3."""
    path, _, line = where.rpartition(":")
    return path if line.isdigit() else where


def _admits(mention: ExactPin | RangePin, version: Version) -> bool:
    if isinstance(mention, ExactPin):
        # A pin without a local part, such as +cu130, admits any.
        return mention.version in (version, Version(version.public))
    return mention.specifier.contains(version, prereleases=True)
