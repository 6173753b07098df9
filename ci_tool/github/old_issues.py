"""Reads older tracking issues, whose hidden comment lacks facts that only their visible text gives."""

import re

from ci_tool.github.issue_state import IssueState, RunStamp
from ci_tool.github.model import Issue
from ci_tool.history.migration import CauseTrace, stack_tail
from ci_tool.history.stand_ins import IMPORT

# These patterns follow the text that was written under scheme 1, and must not change with today's.
_TITLE = re.compile(r"FlashInfer (?P<category>[\w-]+): (?P<evidence>.*)")
# A fenced block of text after a blank line.
_BLOCK = r"\n\n(?P<fence>`{3,})text\n(?P<text>.*?)\n(?P=fence)$"
_EVIDENCE = re.compile(r"^### (?P<category>\S+) \(owner: [^\n]*" + _BLOCK, re.DOTALL | re.MULTILINE)
_STACK = re.compile("<summary>Stack</summary>" + _BLOCK, re.DOTALL | re.MULTILINE)
_TESTS = re.compile("<summary>Tests</summary>" + _BLOCK, re.DOTALL | re.MULTILINE)
# As in: with FlashInfer 0.7.0, in [this run](https://.../actions/runs/42)
_RUN_LINK = re.compile(r"with FlashInfer (?P<wheel>\S+), in \[this run\]\([^\s)]*?(?:/runs/(?P<run>\d{1,30}))?\)")


def complete_state(state: IssueState, issue: Issue) -> None:
    """Fill in the state's origin, its tests and its last run from the issue's text, before a rewrite loses that."""
    body = issue.body.replace("\r\n", "\n")
    trace = _read_trace(state.cause, issue.title, body)
    import_failed = any(line.startswith("import flashinfer failed: ") for line in trace.evidence)
    failed_before_any_test = import_failed or trace.category == "install-resolution"

    all_tests = set(trace.tests)
    for sighting in state.sightings:
        if failed_before_any_test and not sighting.tests:
            sighting.tests = [IMPORT]
        all_tests |= sighting.not_yet_passed
    state.origin = trace.model_copy(update={"tests": sorted(all_tests)})
    if not state.latest:
        state.latest = linked_runs(body.partition("\n")[0])


def quoted_evidence(issue: Issue) -> list[str]:
    """Return the evidence in an issue's title and text. It links one from before there were aliases to its cause."""
    return _read_trace("", issue.title, issue.body.replace("\r\n", "\n")).evidence


def linked_runs(text: str) -> list[RunStamp]:
    """Return the one run that an issue's first line or a comment of ci-tool's links to, or an empty list."""
    link = _RUN_LINK.search(text)
    if link is None:
        return []
    run_id = int(link["run"]) if link["run"] else None
    return [RunStamp(wheel=_unescaped(link["wheel"]), run=run_id)]


def _read_trace(cause: str, title: str, body: str) -> CauseTrace:
    """Gather what an issue says about its cause.

    The title has the cause's first evidence, and the body has its last. People may have edited either.
    """
    category = ""
    evidence = []
    frames = []
    # A zero-width space was put after each @, so that the title mentions nobody.
    title_match = _TITLE.fullmatch(title.replace("\u200b", ""))
    if title_match:
        category = title_match["category"]
        evidence.append(title_match["evidence"])
    for block in _EVIDENCE.finditer(body):
        category = _unescaped(block["category"])
        message, _, frame = block["text"].partition("\n  at ")
        evidence.append(message)
        if frame:
            frames.append(frame)

    stack = "\n".join(block["text"] for block in _STACK.finditer(body))
    tests = []
    for block in _TESTS.finditer(body):
        tests += [line for line in block["text"].splitlines() if not line.endswith(" more in report.json")]
    # Not validated, like the traces that it is compared with: masking the text again could change it.
    return CauseTrace.model_construct(
        cause=cause, category=category, evidence=evidence, frames=frames, stack=stack_tail(stack), tests=tests
    )


def _unescaped(markdown: str) -> str:
    return markdown.replace("\\", "")
