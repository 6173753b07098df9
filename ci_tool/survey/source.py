"""Lists the Python files that belong to a project."""

from dataclasses import dataclass
from pathlib import Path

from ci_tool.base.errors import UsageError
from ci_tool.impact.project.files import ProjectFiles
from ci_tool.wheels.pins.tree import own_files


@dataclass(frozen=True)
class Source:
    """The text of each Python file, outside environments, build output and copies of FlashInfer."""

    own: dict[Path, str]
    # Those that git ignores, and those of another repository within this one. A checkout in CI lacks both.
    local: dict[Path, str]
    all_own_files: set[Path]  # of any kind
    error: str | None = None  # why no Python file was read


def read_source() -> Source:
    """Read the Python files below the working folder."""
    names = set(map(Path, own_files(Path())))
    try:
        files = ProjectFiles(Path())
    except UsageError as error:
        return Source({}, {}, names, error.message)
    root = Path.cwd()
    texts = {path.relative_to(root): data.decode("utf-8-sig", "replace") for path, data in files.data.items()}
    own = {path: text for path, text in texts.items() if path in names}
    local = {path: text for path, text in texts.items() if path not in names}
    return Source(own, local, names)
