"""Writes the pull request of a bump as GitHub's Markdown. Text from the project or a wheel never acts as markup."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from ci_tool.base.text import plural, shorten
from ci_tool.bump.model import Bump
from ci_tool.impact.model import Impact, Incompatibility
from ci_tool.report.markdown import as_text, code_block
from ci_tool.report.markdown_limits import fit

_MOST_LINES = 50  # in one list
_LONGEST_LINE = 500  # characters


def title(bump: Bump) -> str:
    """Return the pull request's title."""
    verb = "Downgrade" if _is_downgrade(bump) else "Bump"
    return f"{verb} FlashInfer from {bump.from_version} to {bump.to_version}"


def body(bump: Bump) -> str:
    """Return the pull request's text. If it is too long for GitHub, the last sections are left out."""
    warnings = [*bump.warnings, *(f"{each.version} was skipped: {each.reason}" for each in bump.skipped_versions)]
    commands = [lock_file.command for lock_file in bump.lock_files]
    lock_names = ", ".join(lock_file.file for lock_file in bump.lock_files)
    return fit(
        [
            f"{title(bump)}.\n\n{_commits(bump)}",
            _section("Warnings", _bullets(warnings)),
            _section("Changed lines", _lines(bump.changes)),
            _section("Lock files", _lines(commands, "sh"), f"Refresh {as_text(lock_names)} before merging:"),
            _section("Dependencies", _dependencies(bump)),
            _section("Conflicts with the project's pins", _lines(bump.conflicts) or "None was found."),
            _section("Impact", _impact(bump.impact)),
            _section("Not checked", _bullets(bump.not_checked)),
            _section("Pins that were left", _lines(bump.left)),
            _section(f"Other lines with {bump.from_version}", _lines(bump.other_lines), "These were not changed."),
            _section("Other uses of a changed variable", _lines(bump.shared_variables), "These get the new version."),
            _section("Warnings of impact", _findings(bump.impact.warnings if bump.impact else [])),
        ]
    )


def _is_downgrade(bump: Bump) -> bool:
    return Version(bump.to_version) < Version(bump.from_version)


def _commits(bump: Bump) -> str:
    if bump.commits is None:
        return "No range of commits is known: the wheels name the same commit, or one of them names none."
    label = "The commits that this undoes" if _is_downgrade(bump) else "Commits"
    return f"{label}: {as_text(bump.commits)}"


def _dependencies(bump: Bump) -> str:
    if bump.dependencies is None:
        return "They were not compared."
    lines = []
    for change in bump.dependencies:
        if change.old:
            lines.append(f"- {change.old}")
        if change.new:
            lines.append(f"+ {change.new}")
    return _lines(lines, "diff") or "FlashInfer's requirements are the same."


def _impact(impact: Impact | None) -> str:
    if impact is None:
        return "The source was not checked."
    if not impact.finds_flashinfer and not impact.unchecked:
        return f"No use of FlashInfer was found in {plural(impact.files, 'Python file')}."
    counts = f"{plural(len(impact.breaks), 'break')} and {plural(len(impact.warnings), 'warning')}"
    summary = f"`ci-tool impact` finds {counts} in {plural(impact.files, 'Python file')}."
    if not impact.compared:
        summary += " They were checked against the new wheel alone, so a changed default is not seen."
    if impact.unchecked:
        summary += f" It could not check {plural(len(impact.unchecked), 'file')}."
    return f"{summary}\n\n{_findings(impact.breaks)}".strip()


def _findings(findings: Sequence[Incompatibility]) -> str:
    return _lines([f"{finding.file}:{finding.line}: {finding.message}" for finding in findings])


def _section(heading: str, content: str, introduction: str = "") -> str:
    """Return a block, which is empty if it has no content."""
    if not content:
        return ""
    return "\n\n".join(filter(None, [f"## {heading}", introduction, content]))


def _lines(items: Sequence[object], language: str = "text") -> str:
    if not items:
        return ""
    return code_block("\n".join(_first_lines(items)), language)


def _bullets(sentences: Sequence[str]) -> str:
    return "\n".join(f"- {as_text(line)}" for line in _first_lines(sentences))


def _first_lines(items: Sequence[object]) -> Iterator[str]:
    for item in items[:_MOST_LINES]:
        yield shorten(" ".join(str(item).splitlines()), _LONGEST_LINE)
    if len(items) > _MOST_LINES:
        yield f"and {len(items) - _MOST_LINES} more, which --json lists"
