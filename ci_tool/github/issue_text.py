"""Composes the title, the text and the comments of a tracking issue."""

from collections.abc import Iterable, Sequence

from ci_tool.base.text import shorten
from ci_tool.github.issue_state import HIDDEN_COMMENT_START, FailingPlace, IssueState
from ci_tool.history.stand_ins import function_of
from ci_tool.report import markdown, speed, summary
from ci_tool.report.level_summary import caveat
from ci_tool.report.markdown import as_text
from ci_tool.report.markdown_limits import fit
from ci_tool.report.model import Failure, Report

_FOOTER = "Each run rewrites this text. The issue closes when the tests pass in every place that is listed."
_FOOTER_OF_A_SLOWDOWN = (
    "Each run rewrites this text. The issue closes when the workload is timed in every place that is listed, and is "
    'within the threshold or faster. A pass without timing does not close it, and neither does "could not tell".'
)


def title(failure: Failure) -> str:
    """Return the title for a new issue. Later runs leave it as it is."""
    text = f"FlashInfer {failure.category}: {shorten(failure.evidence, 120)}"
    if failure.measurement and failure.tests:
        # Its evidence has figures, which differ from night to night.
        workload = speed.workload_name(failure.measurement.name, function_of(failure.tests[0]))
        text = f"FlashInfer {failure.category}: {failure.measurement.quantity} of {workload}"
    if failure.site:
        text += f" ({shorten(failure.site, 80)})"
    # A zero-width space keeps text from a log from mentioning anyone.
    return text.replace("@", "@\u200b")


def run_reference(report: Report, run_url: str) -> str:
    """Return the end of a sentence that names the wheel and links to the run, and the run's caveat if it has one."""
    assert report.candidate
    reference = f"FlashInfer {as_text(report.candidate.version)}, in [this run]({run_url})."
    limitation = caveat(report)
    if limitation:
        return f"{reference} {limitation}"
    return reference


def body(state: IssueState, failures: Iterable[Failure], *, report: Report, run_url: str) -> str:
    """Return the whole text of an issue whose cause has shown as these failures of the report."""
    opening = (
        f"First seen on {state.first_date} with FlashInfer {as_text(state.first_wheel)}, "
        f"and last with {run_reference(report, run_url)}"
    )
    blocks = [opening, _table(state.sightings), markdown.fact_list(summary.changes(report))]
    for failure in failures:
        # Only the first night bisects. The bug report is a file of the run's, which the issue's readers do not have.
        shown = failure.model_copy(update={"bisection": failure.bisection or state.bisection, "bug_report": None})
        blocks += markdown.cause_blocks(shown, report, depth=3)
        blocks.append(markdown.slowdown_table(failure, report))
    blocks.append(_FOOTER_OF_A_SLOWDOWN if state.baseline else _FOOTER)
    return fit(blocks, state.hidden_comment())


def closing_comment(state: IssueState, reference: str) -> str:
    """Say why an issue is closed. `reference` is from `run_reference`."""
    if not state.baseline:
        return f"Its tests pass with {reference}"
    if not state.other_baselines:
        return f"Against {as_text(state.baseline)}, its workload is within the threshold or faster with {reference}"
    doubt = as_text(speed.doubt_about_a_fix(state.baseline, state.other_baselines))
    return f"Against a new baseline, its workload is within the threshold or faster with {reference}\n\n{doubt}"


def body_with_new_state(old_body: str, old_sightings: Sequence[FailingPlace], state: IssueState) -> str:
    """Replace only the table and the hidden comment of an issue's text, and keep what people have added to it."""
    text, _, hidden_comment_and_notes = old_body.replace("\r\n", "\n").rpartition(HIDDEN_COMMENT_START)
    notes = hidden_comment_and_notes.partition("\n")[2]
    text = text.replace(_table(old_sightings), _table(state.sightings))
    return fit([text.strip(), notes.strip()], state.hidden_comment())


def _table(sightings: Sequence[FailingPlace]) -> str:
    lines = ["| Channel | Stage | GPU type | Level | Wheel | Last seen |", "|---|---|---|---|---|---|"]
    for sighting in sightings:
        cells = [sighting.channel, sighting.stage, sighting.gpu, sighting.level, sighting.wheel, str(sighting.date)]
        lines.append(f"| {' | '.join(map(as_text, cells))} |")
    return "\n".join(lines)
