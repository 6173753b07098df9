"""Writes the files that `ci-tool init` gives a project."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ci_tool.base import redact, writing
from ci_tool.base.errors import UsageError
from ci_tool.base.text import in_a_list, read_text
from ci_tool.config.project import FOLDER
from ci_tool.github.repack import WHEEL_NAME, github_templates, pack_own_wheel
from ci_tool.github.statuses import REQUIRED_CONTEXT
from ci_tool.survey.model import ProjectSurvey
from ci_tool.survey.workflow_text import INSTALL_FILE, install_file_text, settings_text, workflow_texts

_NEXT_STEPS = f"""\
Try it here with `ci-tool run --workflow pre-merge`.
Commit these files to the default branch. The nightly job and `/bot run` then test at the host and emulate levels.
For GPU stages, name your runners in {FOLDER}/config.yaml. To gate merges, require the status `{REQUIRED_CONTEXT}`."""

_REQUIREMENTS = FOLDER / "requirements.txt"
_WHEEL = FOLDER / WHEEL_NAME
_YAML_SUFFIXES = (".yaml", ".yml")
_WAIVERS = """\
version: 1
waivers:
  # - test: "rope/test_rope.py::test_pos_ids[bf16-*]"
  #   category: numerical-mismatch
  #   versions: ">=0.7.0,<0.7.3"
  #   reason: Why this may fail, and where its fix is tracked
  #   expires: 2027-01-31
"""


class ScaffoldFile(NamedTuple):
    """One of the files that a project needs."""

    path: Path
    is_new: bool  # False if the project already had it


def scaffold(folder: Path, source: str | None, survey: ProjectSurvey) -> Iterator[ScaffoldFile]:
    """Write each file that the project in `folder` lacks, and yield every file as it is reached.

    `source` is the requirement from which the workflows install ci-tool. With None, the project gets a copy of it.
    """
    if source is not None:
        _check_source(source, folder / _REQUIREMENTS)
    needs_wheel = not (folder / _REQUIREMENTS).exists()
    if _is_cut_short(folder / _WHEEL):
        (folder / _WHEEL).unlink()
        needs_wheel = True

    for name, data in _workflows_and_settings(survey, folder).items():
        yield _write_if_missing(folder / name, data)
    if source is None and needs_wheel:
        yield _write_if_missing(folder / _WHEEL, pack_own_wheel())
        # Many projects tell git to ignore wheels.
        yield _write_if_missing(folder / FOLDER / ".gitignore", b"!*.whl\n")
    requirement = source or f"./{_WHEEL}"
    requirements = f"# Where the workflows install ci-tool from.\n{requirement}\n"
    yield _write_if_missing(folder / _REQUIREMENTS, requirements.encode())


def next_steps(files: Sequence[ScaffoldFile]) -> str:
    """Return what the user has to know and do once these files are there."""
    workflows = [file for file in files if file.path.parent.match(f"{FOLDER}/workflows")]
    kept = [file.path.name for file in workflows if not file.is_new]
    if not kept:
        return _NEXT_STEPS
    return (
        f"What was chosen above is not written into the workflows that were kept: {in_a_list(kept)}.\n"
        f"To have one written anew, delete it and run `ci-tool init` again.\n\n{_NEXT_STEPS}"
    )


def _check_source(source: str, requirements: Path) -> None:
    """Refuse a --source that would be ignored, or that must not be committed."""
    if source and requirements.is_file() and source not in read_text(requirements).splitlines():
        raise UsageError(
            f"--source has no effect: {requirements} names another, and is kept", "Delete that file to replace it."
        )
    if not source.strip() or "\n" in source or redact.text(source) != source:
        raise UsageError("--source is empty or holds a secret", "Give one requirement, with no password in it.")


def _workflows_and_settings(survey: ProjectSurvey, folder: Path) -> dict[Path, bytes]:
    """Return the Actions files and ci-tool's own configuration, by their paths in the project."""
    texts = workflow_texts(survey)
    install_file = install_file_text(survey)
    # The workflows that the project already has do not name that file.
    if install_file and not all(_existing_spelling(folder / name) for name in texts):
        texts[INSTALL_FILE] = install_file
    texts[FOLDER / "config.yaml"] = settings_text(survey)
    texts[FOLDER / "waivers.yaml"] = _WAIVERS
    files = {Path(".github", name): data for name, data in github_templates().items()}
    return files | {name: text.encode() for name, text in texts.items()}


def _write_if_missing(path: Path, data: bytes) -> ScaffoldFile:
    existing = _existing_spelling(path)
    if existing:
        return ScaffoldFile(existing, is_new=False)
    writing.write_whole(path, data)
    return ScaffoldFile(path, is_new=True)


def _existing_spelling(path: Path) -> Path | None:
    spellings = [path]
    if path.suffix in _YAML_SUFFIXES:
        # Beside the same file under YAML's other suffix, one of the two would be hidden, or both would be read.
        spellings += [path.with_suffix(suffix) for suffix in _YAML_SUFFIXES]
    return next((spelling for spelling in spellings if spelling.exists() or spelling.is_symlink()), None)


def _is_cut_short(wheel: Path) -> bool:
    """Whether the file is the start of a zip file and no more, as an earlier release left it on a full disk."""
    if not wheel.is_file():
        return False
    return wheel.read_bytes()[:2] in (b"", b"PK") and not zipfile.is_zipfile(wheel)
