"""Loads files with the right reader, and follows their includes."""

import functools
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field

from ci_tool.base.errors import UsageError
from ci_tool.base.limits import INCLUDED_FILES, PastLimit
from ci_tool.base.text import with_plain_line_ends
from ci_tool.wheels.pins import requirements
from ci_tool.wheels.pins.formats import Reader, reader_for
from ci_tool.wheels.pins.mentions import UnreadableMention, missed_mention
from ci_tool.wheels.pins.model import BadFile, Entry, Include, Pin, UnknownFormat

ReadFile = Callable[[str], str | None]
"""Returns the text of the file of that name, or None if there is no such file."""


@dataclass
class LoadedFile:
    """One file that has been read. One that could not be read is empty."""

    text: str = ""
    pins: list[Pin] = field(default_factory=list)  # its own, without those of its includes
    includes: list[str] = field(default_factory=list)  # the normalised names of the files that it includes
    reader: Reader = requirements.read


class PinFileLoader:
    """Loads each file once, however many others include it.

    If it is `strict`, a file that cannot be read raises UsageError. Otherwise such a file is noted in `unreadable`,
    provided that it could pin FlashInfer.
    """

    def __init__(self, read_file: ReadFile, *, strict: bool) -> None:
        self._read_file = functools.cache(read_file)
        self._strict = strict
        self._included_names: set[str] = set()  # what all files include, to hold it to INCLUDED_FILES
        self.files: dict[str, LoadedFile] = {}  # by normalised name, in the order of loading
        self.unreadable: list[UnreadableMention] = []

    def load(self, name: str, reader: Reader | None = None) -> list[str]:
        """Load a file and all that it includes, and return their names. Without a `reader`, one is chosen for it."""
        names = [posixpath.normpath(name)]
        seen = set(names)
        for current in names:  # the list grows as the loop goes
            if current not in self.files:
                self.files[current] = self._load_one(current, reader)
            reader = requirements.read  # only a requirements file can be included, whatever its name
            new_names = [included for included in self.files[current].includes if included not in seen]
            names += new_names
            seen.update(new_names)
        return names

    def _load_one(self, name: str, reader: Reader | None) -> LoadedFile:
        try:
            text = with_plain_line_ends(self._read_file(name) or "")
        except (PastLimit, BadFile) as error:
            self._raise_or_note(error, UnreadableMention(name, error.reason))
            return LoadedFile()
        try:
            reader = reader or reader_for(name, text)
            entries = list(reader(name, text))
        except BadFile as error:
            self._raise_or_note(error, _possible_mention(name, text, error))
            return LoadedFile()
        pins = [entry for entry in entries if isinstance(entry, Pin)]
        return LoadedFile(text, pins, self._resolve_includes(name, entries), reader)

    def _resolve_includes(self, name: str, entries: list[Entry]) -> list[str]:
        """Return the names of the files that a file's entries include, or none if one of them is at fault."""
        try:
            targets = [self._resolve(name, entry) for entry in entries if isinstance(entry, Include)]
        except BadFile as error:
            self._raise_or_note(error, UnreadableMention(error.where, error.reason))
            return []
        return list(dict.fromkeys(filter(None, targets)))

    def _resolve(self, name: str, include: Include) -> str | None:
        """Return the name of the file that `name` includes, or None if an optional one is missing."""
        folders = [posixpath.dirname(name)]
        if not include.required:  # a script may be run from the folder above its own
            folders.append(posixpath.dirname(folders[0]))
        for folder in folders:
            target = posixpath.normpath(posixpath.join(folder, include.name))
            if self._exists(target):
                self._included_names.add(target)
                if len(self._included_names) > INCLUDED_FILES:
                    raise BadFile(include.where, f"more than the limit of {INCLUDED_FILES} files are included")
                return target
        if include.required:
            raise BadFile(include.where, f"it includes {include.name}, which does not exist")
        return None

    def _exists(self, name: str) -> bool:
        try:
            return self._read_file(name) is not None
        except (PastLimit, BadFile):  # loading the file will report this
            return True

    def _raise_or_note(self, error: UsageError, mention: UnreadableMention | None) -> None:
        if self._strict:
            raise error
        if mention:
            self.unreadable.append(mention)


def _possible_mention(name: str, text: str, error: BadFile) -> UnreadableMention | None:
    """Return where a file that no reader could take may pin FlashInfer, or None if its text shows that it does not."""
    if isinstance(error, UnknownFormat):
        return missed_mention(name, text, error.reason)
    if "flashinfer" in text.lower():
        return UnreadableMention(error.where, error.reason)
    return None
