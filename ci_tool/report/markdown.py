"""Renders a report as GitHub-flavoured Markdown, in which text from logs can never act as markup.

A block is a piece of Markdown that stands by itself, so that `markdown_limits.fit` can leave out whole blocks. A fenced
code block, which `code_block` makes, is one kind.
"""

import re
from collections.abc import Sequence

from ci_tool.base.text import shorten
from ci_tool.report import speed, summary
from ci_tool.report.level_summary import caveat, describe_job_launches
from ci_tool.report.model import Failure, Report
from ci_tool.report.suggested_waiver import waiver_line

_MOST_TESTS = 20
_MOST_FACTS = 30
_LONGEST_FACT = 1000

# The characters that a backslash turns into plain text. An underscore between two letters or digits is plain already.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# The beginnings of what GitHub acts on even after a backslash. A zero-width space behind them stops that.
_ACTIVE_TEXT = re.compile(
    r"[@#](?=\w)"  # @user, #12
    r"|\bGH(?=-\d)"  # GH-12
    r"|\bwww(?=\.)|:(?=//)"  # links
    r"|(?<!\w):(?=[\w+-]+:)",  # :emoji:
    re.IGNORECASE,
)
_COMPARE_LINK = re.compile(r"https://github\.com/flashinfer-ai/flashinfer/compare/[\w.]+")


def render(report: Report) -> str:
    """Return the text of report.md."""
    return "\n\n".join(blocks(report, depth=1)) + "\n"


def blocks(report: Report, *, depth: int, brief: bool = False) -> list[str]:
    """Return the report as blocks: the verdict first, and the rest in order of importance.

    `depth` is the level of the first heading. With `brief`, the jobs, the packages and the times are left out.
    """
    parts = [_verdict_block(report, depth), fact_list(summary.facts(report))]
    for failure in report.failures:
        parts += cause_blocks(failure, report, depth=depth + 1)
    if brief:
        return parts
    if report.stages:
        parts.append(_job_table(report))
    if report.environment:
        packages = [f"{name}=={version}" for name, version in sorted(report.environment.packages.items())]
        parts.append(details("Packages", packages))
    if report.steps:
        parts.append(f"Time: {as_text(summary.timing(report))}.")
    return parts


def _verdict_block(report: Report, depth: int) -> str:
    heading = _heading(summary.headline(report), depth)
    sentence = caveat(report)
    if sentence:
        return f"{heading}\n\n**{sentence}**"
    return heading


def _job_table(report: Report) -> str:
    lines = ["| Stage | Recorder reached it | Kernel launches | Log |", "|---|---|---|---|"]
    for job in report.stages:
        reached = "yes" if job.recorder_reached else "no"
        cells = [job.name, reached, describe_job_launches(report, job), job.log]
        lines.append(f"| {' | '.join(map(as_text, cells))} |")
    return "\n".join(lines)


def cause_blocks(failure: Failure, report: Report, *, depth: int) -> list[str]:
    """Return the blocks for one cause: its description under a heading of this depth, its stack and its tests."""
    # Each note opens with a label of ours, so that its text cannot start a heading, a list or a bot command.
    actions = _action_table(failure)
    notes = [
        ("tests", summary.first_few(failure.tests)),
        ("in", ", ".join(failure.shards)),
        ("compared", failure.comparison_note),
        ("advice", None if actions else failure.advice),
        *summary.bisection(failure.bisection),
        ("report for FlashInfer", failure.bug_report),
        ("waiver", summary.lack_of_a_waiver(failure)),
    ]
    paragraphs = [
        _heading(summary.cause_title(failure), depth),
        evidence_block(failure),
        actions,
        fact_list([(label, text) for label, text in notes if text]),
        "To reproduce:",
        code_block(failure.repro, "sh"),
    ]
    waiver = waiver_line(failure, report)
    if waiver:
        paragraphs += ["To let it through for now, add this line to `waivers.yaml`:", code_block(waiver, "yaml")]
    parts = ["\n\n".join(filter(None, paragraphs))]
    if failure.parts:
        parts.append(details("How it showed", [summary.describe_part(part) for part in failure.parts]))
    if failure.stack:
        parts.append(details("Stack", failure.stack.splitlines()))
    if len(failure.tests) > summary.FIRST_FEW:
        tests = failure.tests[:_MOST_TESTS]
        if len(failure.tests) > _MOST_TESTS:
            tests.append(f"and {len(failure.tests) - _MOST_TESTS} more in report.json")
        parts.append(details("Tests", tests))
    return parts


def _action_table(failure: Failure) -> str:
    """Return a table with a column for each party. It is empty unless both can act."""
    columns = summary.side_by_side(failure)
    if not columns:
        return ""
    titles = " | ".join(title for title, _ in columns)
    texts = " | ".join(as_text(shorten(text, _LONGEST_FACT)) for _, text in columns)
    return f"| {titles} |\n|---|---|\n| {texts} |"


def slowdown_table(failure: Failure, report: Report) -> str:
    """Return a table of what was measured in each test and stage of a slowdown. It is empty for another failure."""
    slowdowns = speed.slowdowns_of(failure, report)
    if not slowdowns:
        return ""
    lines = ["| Stage | Level | Test | Baseline | A call takes | Ratio (interval) | Threshold | Processes of each |"]
    lines.append("|---" * 8 + "|")
    for each in slowdowns[:_MOST_TESTS]:
        cells = [each.stage, each.level or "", each.test, each.baseline, each.describe_times(), each.describe_ratio()]
        cells += [speed.percent(each.comparison.threshold), str(each.comparison.processes)]
        lines.append(f"| {' | '.join(map(as_text, cells))} |")
    if len(slowdowns) > _MOST_TESTS:
        lines += ["", f"{len(slowdowns) - _MOST_TESTS} more are in report.json."]
    return "\n".join(lines)


def evidence_block(failure: Failure) -> str:
    """Return a code block with a failure's evidence and its frame."""
    if failure.frame:
        return code_block(f"{failure.evidence}\n  at {failure.frame}")
    return code_block(failure.evidence)


def fact_list(rows: Sequence[tuple[str, str]]) -> str:
    """Return a bulleted list of (label, text) pairs. Long texts and long lists are cut."""
    lines = []
    for label, text in rows[:_MOST_FACTS]:
        capitalised = label[0].upper() + label[1:]  # str.capitalize() would spoil "API"
        lines.append(f"- **{capitalised}:** {as_text(shorten(text, _LONGEST_FACT))}")
    if len(rows) > _MOST_FACTS:
        lines.append("- More in report.json")
    return "\n".join(lines)


def as_text(value: str) -> str:
    """Return the value as one line that GitHub shows as it is, with no markup, mention, reference, emoji or link.

    Only a link to FlashInfer's own commits stays a link.
    """
    one_line = " ".join(value.split())
    escaped = _MARKUP.sub(r"\\\g<0>", one_line)
    if _COMPARE_LINK.fullmatch(escaped):
        return escaped
    return _ACTIVE_TEXT.sub("\\g<0>\N{ZERO WIDTH SPACE}", escaped)


def code_block(value: str, language: str = "text") -> str:
    """Return the value as a code block, whose fence is longer than any run of backticks in it."""
    longest_run = max(map(len, re.findall("`+", value)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{value}\n{fence}"


def details(title: str, lines: list[str]) -> str:
    """Return the lines as a code block that is folded away under a title. The title is not escaped."""
    body = code_block("\n".join(lines))
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _heading(text: str, depth: int) -> str:
    return f"{'#' * depth} {as_text(text)}"
