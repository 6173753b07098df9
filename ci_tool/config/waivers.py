"""Reads waivers: known failures that do not fail a run, each for a reason and until a date."""

import datetime
import re
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from ci_tool.base.arches import ARCH_SPELLING
from ci_tool.base.categories import NO_KERNEL, SLOWDOWN
from ci_tool.base.spec import nightly_date
from ci_tool.base.text import matches, suggest
from ci_tool.base.yaml_document import ConfigError, Document, YamlSource
from ci_tool.config.fields import Strings, Text

# A date with the year first and one kind of separator, or none. Programs that write YAML may add midnight to it.
_DATE = re.compile(r"(?P<year>\d{4})([-/.]?)(?P<month>\d\d?)\2(?P<day>\d\d?)([T ]00:00(:00)?Z?)?")
# A space where a range needs a comma, as in ">=0.7 <0.8".
_SPACE_BETWEEN_CLAUSES = re.compile(r"(?<=[\w*])\s+(?=[<>=!~])")
_CAUSE_ID = re.compile("[0-9a-f]{12}")
ANY = "*"  # as the `test` or the `category` of a waiver that names its causes


def _parse_date(value: object) -> datetime.date:
    match = _DATE.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a date in the form YYYY-MM-DD\nWrite it like 2027-01-31.")
    try:
        return datetime.date(int(match["year"]), int(match["month"]), int(match["day"]))
    except ValueError as error:
        raise ValueError(f"{value} is no date: {error}\nWrite it as YYYY-MM-DD.") from None


def _normalise_range(text: str) -> str:
    """Return a range of versions as a standard specifier. A bare version stands for just that one."""
    if text[0].isdigit():
        text = f"=={text}"
    text = _SPACE_BETWEEN_CLAUSES.sub(",", text)
    if not _holds_a_version(text):
        raise ValueError(f"{text!r} is not a range that holds any version\nWrite it in quotes, like '>=0.7.0,<0.7.2'.")
    return text


def _holds_a_version(specifier: str) -> bool:
    try:
        return not SpecifierSet(specifier).is_unsatisfiable()
    except InvalidSpecifier:
        return False


def _check_cause_ids(causes: tuple[str, ...]) -> tuple[str, ...]:
    if not causes:
        raise ValueError("it is empty\nCopy the waiver that the report shows.")
    for cause in causes:
        if not _CAUSE_ID.fullmatch(cause):
            raise ValueError(f"{cause!r} is not the id of a cause\nCopy all its 12 characters from the report.")
    return causes


@dataclass(frozen=True)
class WaiverScope:
    """What is being tested, and on what. A waiver's `versions` and `gpu` are held against it."""

    version: str  # of the wheel
    cards: Collection[str]  # the names of the GPUs in use, or of the type that a stage stands for
    arch: str | None

    def is_on(self, gpu: str) -> bool:
        """Whether an entry of a waiver's `gpu` is this architecture, or whole words of a card's name."""
        arch = ARCH_SPELLING.fullmatch(gpu.lower())
        if arch:
            return (self.arch or "").rstrip("af") == f"{arch['major']}.{arch['minor']}"
        return any(matches(f"*{_spaced_words(gpu)}*", _spaced_words(card)) for card in self.cards)


def _spaced_words(name: str) -> str:
    """Return a name's words with a space around each, so that " a10 " is not found in " nvidia a100 "."""
    words = re.findall(r"[a-z0-9*]+", name.lower())
    return f" {' '.join(words)} "


class Waiver(BaseModel):
    """One known failure. It covers a failure that all its keys match, as docs/waivers.md describes."""

    model_config = ConfigDict(extra="forbid")

    cause: Annotated[Strings, AfterValidator(_check_cause_ids)] = ()  # ids, of which the failure must have one
    test: Text  # a pattern for a test's id
    category: Annotated[Text, AfterValidator(str.lower)]  # one of triage's
    evidence: Text | None = None  # text within the failure's evidence
    versions: Annotated[Text, AfterValidator(_normalise_range)] | None = None  # None for every wheel
    gpu: Strings = ()  # cards or architectures; none for every machine
    reason: Text
    expires: Annotated[datetime.date, BeforeValidator(_parse_date)]  # the last day on which it holds
    # Where it is written. These are private so that the file cannot set them.
    _file: Path = Path()
    _line: int = 0

    @model_validator(mode="before")
    @classmethod
    def _let_causes_stand_alone(cls, fields: object) -> object:
        """Only a waiver that names its causes may leave out its test and its category."""
        if isinstance(fields, dict) and "cause" in fields:
            return {"test": ANY, "category": ANY} | fields
        return fields

    @property
    def subject(self) -> str:
        """What it is for, as a message names it."""
        if self.cause:
            return f"cause {', '.join(self.cause)}"
        return self.test

    @property
    def line(self) -> int:
        """The line of its file at which it starts."""
        return self._line

    @property
    def where(self) -> str:
        """Its place, as FILE:LINE."""
        return f"{self._file}:{self._line}"

    @property
    def is_expired(self) -> bool:
        """Whether its last day is over, in UTC."""
        return datetime.datetime.now(datetime.UTC).date() > self.expires

    def matches_test(self, test: str) -> bool:
        """Whether it is for this test. As in pytest, a file stands for its tests and a function for its cases."""
        pattern = self.test.removeprefix("./")
        test = test.removeprefix("./")
        return any(matches(pattern + ending, test) for ending in ("", "[*]", "::*"))

    def matches_failure(self, ids: Set[str], category: str, evidence: str) -> bool:
        """Whether it is for a failure with these ids, this category and this evidence."""
        if self.cause and ids.isdisjoint(self.cause):
            return False
        return self.category in (category, ANY) and (self.evidence or "") in evidence

    def applies_to(self, scope: WaiverScope) -> bool:
        """Whether it is for this wheel and this GPU."""
        if not self._admits_version(scope.version):
            return False
        return not self.gpu or any(scope.is_on(gpu) for gpu in self.gpu)

    def _admits_version(self, text: str) -> bool:
        if self.versions is None:
            return True
        try:
            version = Version(text)
        except InvalidVersion:
            return False
        # PEP 440 puts 0.7.0.dev20260923 below 0.7.0, though upstream builds it after that release.
        if nightly_date(version) and "dev" not in self.versions:
            version = Version(version.base_version)
        return SpecifierSet(self.versions).contains(version, prereleases=True)


class _WaiverFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    waivers: list[Waiver] | None = None


def load_waivers(files: Sequence[YamlSource], categories: Collection[str]) -> list[Waiver]:
    """Read the waivers in these files. Raises ConfigError for a mistake, such as a category that triage lacks."""
    known_categories = sorted({*categories, NO_KERNEL, SLOWDOWN})
    return [waiver for file in files for waiver in _read_file(file, known_categories)]


def _read_file(file: YamlSource, categories: Sequence[str]) -> list[Waiver]:
    document = Document.read(file)
    if isinstance(document.data, list):
        document = document.under("waivers")
    waivers = document.parse(_WaiverFile).waivers or []
    issues = []
    for position, waiver in enumerate(waivers):
        waiver._file = document.path
        waiver._line = document.line(("waivers", position))
        needs_no_category = waiver.cause and waiver.category == ANY
        if waiver.category not in categories and not needs_no_category:
            place = ("waivers", position, "category")
            hint = suggest(waiver.category, categories, "categories")
            issues.append(document.issue_at(place, f"unknown category {waiver.category!r}", hint))
    if issues:
        raise ConfigError(issues)
    return waivers
