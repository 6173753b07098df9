"""Runs a stage with the key `impact`, which reads the project's source for what cannot work with the candidate."""

import dataclasses
import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from ci_tool.base import redact
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.levels import HOST
from ci_tool.base.progress import Progress
from ci_tool.base.spec import parse_spec
from ci_tool.base.text import plural
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.waivers import ANY, WaiverScope
from ci_tool.envs.lookup import WheelSource, at_first_index, open_wheels
from ci_tool.envs.skipped_release import note_on_release
from ci_tool.impact.analysis import analyse
from ci_tool.impact.model import FailOn, Impact, Incompatibility
from ci_tool.impact.output import notes
from ci_tool.report.model import (
    Action,
    Comparison,
    Failure,
    Outcome,
    Report,
    StageInfo,
    TestResult,
    WaiverUse,
    WheelInfo,
)
from ci_tool.report.output import Output
from ci_tool.run.api_changes import ApiChanges, find_api_changes, with_api_change
from ci_tool.run.context import read_rules_and_waivers
from ci_tool.run.execution.results import Fault, Result
from ci_tool.run.experiments.baseline import NoBaseline, default_spec
from ci_tool.run.joining import join
from ci_tool.run.request import NO_BASELINE, RunRequest
from ci_tool.run.verdict import JobStanding, decide, with_decision
from ci_tool.run.waiving import NamedResult, WaiverSet
from ci_tool.triage.api_symptoms import symptom_in
from ci_tool.triage.finding import Finding
from ci_tool.triage.identity import cause_id

_CATEGORY = "api-break"
_ALREADY_BROKEN = "already-broken"  # the kind of warning for a line that works with neither wheel


@dataclass(frozen=True)
class _Analysis:
    """What the source says, and about which wheels."""

    path: Path  # the project's file or folder that was read
    impact: Impact
    candidate: WheelInfo
    baseline: WheelInfo | None  # None if the code was checked against the candidate alone
    why_no_baseline: str = ""
    baseline_file: Path | None = None  # it is there only while the wheels are open


@dataclass(frozen=True)
class _AfterWaivers:
    """What the waivers have made of the broken lines."""

    unwaived: list[Incompatibility]
    waiver_uses: list[WaiverUse]


def run_impact(
    path: Path, request: RunRequest, output: Output, progress: Progress, *, header: Report, fail_on: FailOn
) -> Report:
    """Check the source under `path`, and return the stage's report. Each name that breaks is one failure."""
    assert request.shard
    name = request.shard.name
    if not path.exists():
        raise UsageError(f"stage {name} names {path}, which does not exist", "Correct the workflow.")
    with open_wheels(progress) as fetch:
        candidate = fetch(request.wheel)
        header = _with_candidate(header, request, candidate)
        output.follow(lambda: header)
        analysis = _analyse(path, request, candidate, fetch)
        impact = analysis.impact
        messages = (line.message for line in (*impact.breaks, *_failing_warnings(impact, fail_on)))
        changes = find_api_changes(messages, baseline=analysis.baseline_file, candidate=candidate.path)

    log = output.log(name)
    lines = [f"{line.file}:{line.line}: {line.message}\n" for line in (*impact.breaks, *impact.warnings)]
    lines += [f"{note}\n" for note in notes(impact)]
    log.write_text("".join(lines), "utf-8")
    job = StageInfo(name=name, log=f"logs/{log.name}")
    report = _report(analysis, changes, request, header, job, fail_on=fail_on)
    output.follow(lambda: report)
    standing = JobStanding(_incomplete_reason(path, impact, request))
    return with_decision(report, decide(report, [standing]))


def _with_candidate(header: Report, request: RunRequest, candidate: WheelSource) -> Report:
    fields = {
        "spec": request.wheel.flashinfer,
        "candidate": candidate.wheel,
        "skipped_versions": list(candidate.skipped),
        "warnings": [*header.warnings, *candidate.warnings],
    }
    return header.model_copy(update=fields)


def _analyse(
    path: Path, request: RunRequest, candidate: WheelSource, fetch: Callable[[WheelOptions], WheelSource]
) -> _Analysis:
    """Compare the baseline with the candidate. With no other wheel, check the code against the candidate alone."""

    def fetch_with_note(options: WheelOptions) -> tuple[WheelSource, str | None]:
        source = fetch(options)
        return source, note_on_release(options, source.wheel.version)

    try:
        baseline, note = at_first_index(_baseline_options(request, candidate.wheel), fetch_with_note)
    except NoBaseline as error:
        impact = analyse(None, candidate.path, path)
        return _Analysis(path, impact, candidate.wheel, baseline=None, why_no_baseline=error.message)
    impact = analyse(baseline.path, candidate.path, path)
    if note:
        impact = impact.model_copy(update={"notes": [note]})
    if not impact.compared:
        return _Analysis(path, impact, candidate.wheel, baseline=None, why_no_baseline="the baseline is the same wheel")
    return _Analysis(path, impact, candidate.wheel, baseline=baseline.wheel, baseline_file=baseline.path)


def _failing_warnings(impact: Impact, fail_on: FailOn) -> list[Incompatibility]:
    return [line for line in impact.warnings if fail_on == "warnings" or line.kind == _ALREADY_BROKEN]


def _baseline_options(request: RunRequest, candidate: WheelInfo) -> WheelOptions:
    """Return the options that find the baseline, or raise NoBaseline."""
    if request.policy.baseline == NO_BASELINE:
        raise NoBaseline("the run has no baseline")
    spec = request.policy.baseline or default_spec(request.wheel, candidate, {})
    return dataclasses.replace(request.wheel, flashinfer=spec, sha256=None, stale_days=None)


def _report(
    analysis: _Analysis, changes: ApiChanges, request: RunRequest, header: Report, job: StageInfo, *, fail_on: FailOn
) -> Report:
    """Return the report without its verdict. The whole stage stands in it as one test."""
    impact = analysis.impact
    failing_warnings = _failing_warnings(impact, fail_on)
    broken = [*impact.breaks, *failing_warnings]
    after_waivers = _apply_waivers(broken, analysis, changes, request)
    by_symbol: dict[Hashable, list[Incompatibility]] = defaultdict(list)
    for line in after_waivers.unwaived:
        by_symbol[line.kind, line.symbol, symptom_in(line.message)].append(line)

    outcome: Outcome = "passed"
    if after_waivers.unwaived:
        outcome = "failed"
    elif broken:
        outcome = "waived"

    warnings = list(header.warnings)
    if analysis.baseline is None:
        warnings.append(f"Stage {job.name} checks the code against this wheel alone: {analysis.why_no_baseline}.")
    other_warnings = len(impact.warnings) - len(failing_warnings)
    if other_warnings:
        warnings.append(f"Stage {job.name} has {plural(other_warnings, 'warning')}, which its log lists.")
    warnings += [f"Stage {job.name}: {note}" for note in notes(impact)]
    fields = {
        "baseline": analysis.baseline,
        "failures": join(_failure(lines, analysis, changes, request) for lines in by_symbol.values()),
        "waivers": after_waivers.waiver_uses,
        "stages": [job],
        "tests": [TestResult(id=job.name, stage=job.name, outcome=outcome)],
        "warnings": warnings,
    }
    return header.model_copy(update=fields)


def _incomplete_reason(path: Path, impact: Impact, request: RunRequest) -> CannotTest | None:
    """Return why the stage cannot pass, even if it found no break."""
    assert request.shard
    name = request.shard.name
    incomplete = impact.incomplete()
    if incomplete:
        return incomplete
    if not impact.finds_flashinfer and not request.tests.flashinfer_optional:
        return CannotTest(
            f"stage {name} finds no use of FlashInfer in {path}",
            "Correct its path, or give it `flashinfer_optional: true`.",
        )
    if time.monotonic() > request.shard.deadline:
        return CannotTest(f"stage {name} ran past its time limit", "Raise its timeout_minutes.")
    return None


def _files_checked(path: Path, impact: Impact) -> set[str]:
    """Return the files whose lack of a break shows that a waiver is no longer needed."""
    if impact.unchecked:
        return set()
    if path.is_dir():
        return {os.path.relpath(file) for file in path.rglob("*.py")}
    return {os.path.relpath(path)}


def _apply_waivers(
    broken: list[Incompatibility], analysis: _Analysis, changes: ApiChanges, request: RunRequest
) -> _AfterWaivers:
    """Judge the lines as a run judges its tests. For a waiver, a file stands where a test would."""
    rules, waivers = read_rules_and_waivers(request)
    waiver_set = WaiverSet(waivers, WaiverScope(analysis.candidate.version, (), None), HOST, rules, changes)
    unwaived = []
    results = []
    for line in broken:
        finding = _finding(line)
        is_waived = waiver_set.is_waived(line.file, finding)
        results.append(NamedResult(line.file, Result().with_faults([Fault(finding, is_waived=is_waived)])))
        if not is_waived:
            unwaived.append(line)
    sound_files = _files_checked(analysis.path, analysis.impact) - {line.file for line in broken}
    results += [NamedResult(file, Result("passed")) for file in sound_files]

    waiver_uses = []
    for waiver in waivers:
        # Source says nothing about a waiver for another kind of failure.
        relevant_results = results if waiver.category in (_CATEGORY, ANY) else []
        waiver_uses.append(waiver_set.use(waiver, relevant_results))
    return _AfterWaivers(unwaived, waiver_uses)


def _failure(lines: list[Incompatibility], analysis: _Analysis, changes: ApiChanges, request: RunRequest) -> Failure:
    """Return one cause for all the lines that break on one name in one way."""
    first = lines[0]
    impact = analysis.impact
    places = [f"{line.file}:{line.line}" for line in lines]
    comparison: Comparison | None = None
    note = None
    working_wheel = None
    if impact.compared and first.kind == _ALREADY_BROKEN:
        comparison = "pre-existing"
        note = f"By their source, these lines fail with {impact.from_version} too."
    elif first not in impact.breaks:
        note = "This is a warning, and the stage has `fail_on: warnings`."
        working_wheel = analysis.baseline
    elif impact.compared:
        comparison = "regression"
        note = f"By their source, these lines work with {impact.from_version}."
        working_wheel = analysis.baseline
    repro = _repro(analysis.path, request, working_wheel, analysis.candidate)
    if first not in impact.breaks and first.kind != _ALREADY_BROKEN:
        repro += " --fail-on warnings"
    advice = f"Change {', '.join(places)}."
    cause = cause_id(*_finding(first).cause)
    failure = Failure(
        cause=cause,
        category=_CATEGORY,
        owner="caller",
        evidence=first.message,
        frame=places[0],
        advice=advice,
        actions=[Action(party="project", advice=advice, lines=places)],
        comparison=comparison,
        comparison_note=note,
        blocking=comparison != "pre-existing" or request.policy.gate == "all",
        repro=repro,
        waiver_causes=[cause],
    )
    return with_api_change(failure, changes, places)


def _finding(line: Incompatibility) -> Finding:
    """Describe a line as triage would. Two parameters of one function are two causes."""
    names = [line.symbol]
    symptom = symptom_in(line.message)
    if symptom and symptom.parameter:
        names.append(symptom.parameter)
    key = (_CATEGORY, line.kind, *names[:-1])
    return Finding(_CATEGORY, "caller", line.message, advice="", key=key, site=names[-1])


def _repro(path: Path, request: RunRequest, baseline: WheelInfo | None, candidate: WheelInfo) -> str:
    """Return the `ci-tool impact` command that shows the same break."""
    specs = {}
    if baseline:
        specs["--from"] = _exact_spec(request.policy.baseline or "pinned", baseline)
    specs["--to"] = _exact_spec(request.wheel.flashinfer, candidate)

    words = ["ci-tool", "impact", str(path)]
    for flag, spec in specs.items():
        words += [flag, spec]
    needs_the_index = any(parse_spec(spec).kind == "version" for spec in specs.values())
    if request.wheel.index_url and needs_the_index:
        words += ["--index-url", redact.url(request.wheel.index_url)]
    if request.wheel.python:
        words += ["--python", request.wheel.python]
    return shlex.join(words)


def _exact_spec(spec: str, wheel: WheelInfo) -> str:
    """Return a spec that leads on any later day to the wheel that this spec led to today."""
    parsed = parse_spec(spec)
    if parsed.url:
        return wheel.url
    return parsed.exact_spec(wheel.version)
