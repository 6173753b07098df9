"""The result of a bump, which is also what `ci-tool bump --json` prints. docs/bump.md describes the fields."""

from pydantic import BaseModel

from ci_tool.impact.model import Impact
from ci_tool.report.model import SkippedVersion, Text


class Line(BaseModel, frozen=True):
    """One line of the project."""

    file: Text  # relative to the project's folder
    line: int
    text: Text

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.text}"


class LockFile(BaseModel, frozen=True):
    """A file that a tool has to write again."""

    file: Text
    command: Text  # to be run in the project's folder


class DependencyChange(BaseModel, frozen=True):
    """What the two wheels require of one package, or of Python."""

    name: Text
    old: Text | None  # None if that wheel does not require it
    new: Text | None


class Bump(BaseModel):
    """What a bump changes, what it leaves to the user, and what the new wheel means for the project."""

    schema_version: int = 1
    from_version: Text
    to_version: Text
    dry_run: bool
    changes: list[Line] = []  # as they read afterwards
    lock_files: list[LockFile] = []
    left: list[Line] = []  # the pins that do not move, and the mentions that cannot be read
    other_lines: list[Line] = []  # that hold the old version beside FlashInfer's name
    shared_variables: list[Line] = []  # that use a rewritten variable, for something else
    commits: Text | None = None  # a link
    dependencies: list[DependencyChange] | None = None  # None if they were not compared
    conflicts: list[Text] = []
    impact: Impact | None = None
    skipped_versions: list[SkippedVersion] = []
    warnings: list[Text] = []
    not_checked: list[Text] = []
    title: Text = ""
    pull_request: Text = ""  # Markdown

    @property
    def has_work(self) -> bool:
        """Whether a file changes, or a lock file is still to be refreshed."""
        return bool(self.changes or self.lock_files)
