"""Gathers what a project's files say about FlashInfer. The caller supplies their text, so no disk is needed."""

import functools
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from ci_tool.base.errors import UsageError
from ci_tool.wheels.pins.includes import LoadedFile, PinFileLoader, ReadFile
from ci_tool.wheels.pins.mentions import (
    ExactPin,
    FindWheel,
    Mention,
    RangePin,
    UnreadableMention,
    mention_in,
    missed_mention,
    requires_flashinfer,
)
from ci_tool.wheels.pins.model import Pin

_MOST_LISTED = 10  # pins in one message


@dataclass
class ProjectPins:
    """Every mention of FlashInfer. With `exact`, `ranges` and `unreadable` all empty, the project does not name it."""

    exact: list[ExactPin] = field(default_factory=list)
    ranges: list[RangePin] = field(default_factory=list)
    unreadable: list[UnreadableMention] = field(default_factory=list)
    # The pins that are installed together with an exact FlashInfer.
    installed_with_flashinfer: list[Pin] = field(default_factory=list)
    all_pins: list[Pin] = field(default_factory=list)  # the pins of all files
    files: dict[str, LoadedFile] = field(default_factory=dict)  # by normalised name, with those that are included
    # The exact pins in further files, if they were passed over because they contradict each other or a range.
    passed_over: list[ExactPin] = field(default_factory=list)

    def exact_pin(self) -> ExactPin | None:
        """Return the one wheel that is pinned exactly, if any. Raises UsageError if the pins disagree."""
        if not self.exact:
            return None
        # A URL says more than the version in its name, and 0.2.5+cu124 says more than 0.2.5.
        most_precise = max(self.exact, key=lambda pin: (pin.spec.url is not None, pin.version.local is not None))
        if all(_agrees_with(pin, most_precise) for pin in self.exact):
            return most_precise
        first_pin_by_spec = {pin.spec: pin for pin in reversed(self.exact)}
        listed = list_pins(sorted(first_pin_by_spec.values(), key=lambda pin: pin.where))
        raise UsageError(
            f"the project pins several FlashInfer versions: {listed}",
            "Make them agree, or name one file with --project, or with pin_file in config.yaml.",
        )


def find_pins(
    names: Iterable[str],
    read: ReadFile,
    markers: Mapping[str, str] | None,
    *,
    named: bool = False,
    find_wheel: FindWheel = lambda path: None,
) -> ProjectPins:
    """Return what these files, and those that they include, say about FlashInfer.

    A file that cannot be read is an error if the user `named` it. Otherwise it is listed as unreadable, if it could
    hold a pin. `find_wheel` gives the URL of a wheel that is pinned by its path. With `markers` None, the pins for
    every platform count.
    """
    loader = PinFileLoader(read, strict=named)
    file_groups = [loader.load(name) for name in names]  # each file with all that it includes
    pins = ProjectPins(unreadable=list(loader.unreadable), files=loader.files)
    mentions_by_file = {}
    for name, file in loader.files.items():
        mentions = _mentions_in_file(name, file, markers=markers, find_wheel=find_wheel)
        mentions_by_file[name] = mentions
        pins.all_pins += file.pins
        pins.exact += [mention for mention in mentions if isinstance(mention, ExactPin)]
        pins.ranges += [mention for mention in mentions if isinstance(mention, RangePin)]
        pins.unreadable += [mention for mention in mentions if isinstance(mention, UnreadableMention)]
        if not mentions:
            pins.unreadable += _missed_by_the_reader(name, file)
    for name in _files_installed_with_flashinfer(file_groups, mentions_by_file):
        pins.installed_with_flashinfer += loader.files[name].pins
    return pins


def find_project_pins(
    usual: Sequence[str],
    list_further: Callable[[], Iterable[str]],
    read: ReadFile,
    markers: Mapping[str, str] | None,
    *,
    find_wheel: FindWheel = lambda path: None,
) -> ProjectPins:
    """Return what a project's usual files say, together with the further files if only those have its exact pin.

    `pinned`, the baseline of a version bump and the bot all go by this, so that they mean the same wheel.
    """
    read = functools.cache(read)
    pins = find_pins(usual, read, markers, find_wheel=find_wheel)
    if pins.exact:
        return pins
    further = [name for name in list_further() if name not in usual and may_name_flashinfer(name, read)]
    with_further = find_pins([*usual, *further], read, markers, find_wheel=find_wheel)
    if _has_one_pin_within(with_further, pins.ranges):
        return with_further
    pins.passed_over = with_further.exact
    return pins


def may_name_flashinfer(name: str, read: ReadFile) -> bool:
    """Whether a file has FlashInfer's name in it, or cannot be read."""
    try:
        return "flashinfer" in (read(name) or "").lower()
    except UsageError:  # loading the file will report this
        return True


def list_pins(pins: Sequence[ExactPin | RangePin]) -> str:
    """Name the first few pins with their places, for a message."""
    return "; ".join(f"{pin.text} ({pin.where})" for pin in pins[:_MOST_LISTED])


def _has_one_pin_within(pins: ProjectPins, ranges: Sequence[RangePin]) -> bool:
    try:
        pin = pins.exact_pin()
    except UsageError:
        return False
    return pin is not None and all(each.specifier.contains(pin.version, prereleases=True) for each in ranges)


def _mentions_in_file(
    name: str, file: LoadedFile, *, markers: Mapping[str, str] | None, find_wheel: FindWheel
) -> list[Mention]:
    def find_wheel_near_file(path: str) -> str | None:
        """A wheel's path may count from the working folder, or from the file's own."""
        return find_wheel(path) or find_wheel(posixpath.join(posixpath.dirname(name), path))

    mentions = (mention_in(pin, markers, find_wheel_near_file) for pin in file.pins)
    return [mention for mention in mentions if mention]


def _missed_by_the_reader(name: str, file: LoadedFile) -> list[UnreadableMention]:
    """Search the text of a file whose pins gave no mention, so that an unusual pin is not taken for none."""
    if any(map(requires_flashinfer, file.pins)):  # it was read, and its marker is for another platform
        return []
    missed = missed_mention(name, file.text, "FlashInfer is named here in a way that cannot be read")
    if missed is None:
        return []
    return [missed]


def _files_installed_with_flashinfer(
    file_groups: list[list[str]], mentions_by_file: dict[str, list[Mention]]
) -> list[str]:
    """Return the files that pin FlashInfer exactly, and then the rest of each group that mentions it.

    A group is a file with all that it includes. If no file pins FlashInfer exactly, this returns none.
    """
    names = [
        name
        for name, mentions in mentions_by_file.items()
        if any(isinstance(mention, ExactPin) for mention in mentions)
    ]
    if not names:
        return []
    for group in file_groups:
        if any(mentions_by_file[name] for name in group):
            names += group
    return list(dict.fromkeys(names))


def _agrees_with(pin: ExactPin, most_precise: ExactPin) -> bool:
    if pin.spec.url:
        return _without_fragment(pin.spec.url) == _without_fragment(most_precise.spec.url or "")
    return pin.version in (most_precise.version, Version(most_precise.version.public))


def _without_fragment(url: str) -> str:
    return url.partition("#")[0]
