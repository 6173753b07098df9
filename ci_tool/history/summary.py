"""Words the statements that the terminal and the page make about a history, as plain text."""

import datetime
from collections import Counter
from pathlib import Path

from ci_tool.base.text import in_a_list, plural, shorten
from ci_tool.history.model import (
    CauseHistory,
    History,
    NightAndWheel,
    NightRange,
    NightRatio,
    RecommendedPin,
    RunInfo,
    WorkloadHistory,
)
from ci_tool.history.wheel_order import wheel_age
from ci_tool.report import speed
from ci_tool.report.summary import FactLine

_MOST_OF_A_KIND = 5
_MOST_RATIOS = 4  # of one workload, in the terminal
_LONGEST_REASON = 200
_RUN_ENDINGS = {"pass": "passed", "fail": "failed", "error": "could not be tested"}


def headline(history: History) -> str:
    """Say which wheel to pin, if any."""
    if history.pin:
        return f"Pin FlashInfer {history.pin.version}"
    return "No wheel to pin"


def facts(history: History) -> list[FactLine]:
    """Return the lines that stand under the headline."""
    rows = _pin_facts(history)
    nights = plural(len({run.night for run in history.runs}), "night")
    rows.append(FactLine("runs", f"{len(history.runs)} on {nights}, {history.first_night} to {history.last_night}"))
    last_run_by_channel = {run.channel: run for run in history.runs}
    for channel, run in sorted(last_run_by_channel.items()):
        rows.append(FactLine(channel, f"last run on {run.night}: {describe_run(run)}"))
    statuses = Counter(cause.status for cause in history.causes)
    rows.append(FactLine("causes", ", ".join(f"{count} {status}" for status, count in statuses.items()) or "none"))
    ended_in_doubt = [cause for cause in history.causes if cause.ended and cause.other_baselines]
    for cause in ended_in_doubt[:_MOST_OF_A_KIND]:
        doubt = speed.doubt_about_a_fix(cause.baseline, cause.other_baselines)
        rows.append(FactLine("slowdown", f"{shorten(cause.evidence, _LONGEST_REASON)}. It has ended. {doubt}"))
    if history.speed:
        rows.append(FactLine("speed", _describe_latest_ratios(history.speed)))
    if history.missing:
        rows.append(FactLine("missing", _describe_gaps(history.missing)))
    days_without_a_report = (datetime.datetime.now(datetime.UTC).date() - history.last_night).days
    if days_without_a_report > 1:
        rows.append(FactLine("warning", f"The newest report is {days_without_a_report} days old."))
    return rows


def terminal_text(history: History, page: Path) -> str:
    """Return what `ci-tool history` prints: the facts, the first causes, flaky tests and workloads, and the page."""
    rows = facts(history)
    not_over = [cause for cause in history.causes if cause.status != "over"]
    for cause in not_over[:_MOST_OF_A_KIND]:
        title = f"{cause.category} ({cause.channel}, {cause.owner}, cause {cause.cause})"
        rows.append(FactLine(cause.status, f"{title}: {_describe_cause(cause)}"))
    for flaky in history.flaky[:_MOST_OF_A_KIND]:
        rows.append(FactLine("flaky", f"{flaky.test} failed {flaky.failed_runs} of {flaky.tested_runs} runs"))
    for workload in history.speed[:_MOST_OF_A_KIND]:
        name = speed.workload_name(workload.name, workload.test, workload.stage)
        rows.append(FactLine("workload", f"{name}: {workload.channel}, {describe_timing(workload)}"))
        rows += [FactLine("", describe_night_ratio(ratio)) for ratio in reversed(workload.nights[-_MOST_RATIOS:])]
    if len(history.speed) > _MOST_OF_A_KIND:
        rows.append(FactLine("workload", f"and {len(history.speed) - _MOST_OF_A_KIND} more"))
    for skipped in history.skipped:
        rows.append(FactLine("skipped", f"{skipped.file}: {shorten(skipped.reason, _LONGEST_REASON)}"))
    rows.append(FactLine("page", str(page)))
    lines = [f"  {label:<10}{' '.join(text.splitlines())}" for label, text in rows]
    return "\n".join([headline(history), *lines])


def describe_night(when: NightAndWheel) -> str:
    """Return, for example, "2026-12-01 with 0.7.0"."""
    return f"{when.night} with {when.wheel or 'no wheel'}"


def describe_beginning(cause: CauseHistory) -> str:
    """Say when a cause's latest episode began, and how that is known if a bisection has shown it."""
    search = cause.bisection
    if search is None:
        return describe_night(cause.began)
    notes = [f"by bisection, after {search.last_good}"]
    if search.untested:
        notes.append(f"or with {' or '.join(search.untested)}, which could not be judged")
    if cause.first_failed == cause.began:
        return f"{describe_night(cause.began)} ({', '.join(notes)})"
    when = describe_night(cause.began)
    if wheel_age(search.first_bad).channel == "release":  # whose date is not known
        when = f"with {search.first_bad}"
    return f"{when} ({', '.join(notes)}; a run first failed {describe_night(cause.first_failed)})"


def describe_range(nights: NightRange) -> str:
    """Return the date of a single night, or the first and the last of several."""
    if nights.nights == 1:
        return str(nights.first)
    return f"{nights.first} to {nights.last}"


def describe_run(run: RunInfo) -> str:
    """Say how a run ended, at which levels, and what stood in for the GPU."""
    text = f"{run.wheel or 'FlashInfer'} {_RUN_ENDINGS[run.verdict]}"
    if run.verdict_levels:
        text += f" at level {' and '.join(run.verdict_levels)}"
    if run.partly_tested:
        text += " (Partly Tested)"
    if not run.numbers_checked:
        text += ", kernels were not run"
    elif run.kernels_emulated and run.kernels_run:
        text += ", some sm_80 kernels ran on an emulator"
    elif run.kernels_emulated:
        text += ", sm_80 kernels ran on an emulator"
    return text


def describe_timing(workload: WorkloadHistory) -> str:
    """Say what a workload's ratios compare, and on which card."""
    text = speed.describe_time(workload.quantity, workload.level)
    if workload.gpu:
        return f"{text} ({workload.gpu})"
    return text


def describe_night_ratio(ratio: NightRatio) -> str:
    """Return, for example, "2026-12-01: slower, 1.25 times as long (1.21 to 1.29), 0.7.0 against 0.6.18"."""
    figures = speed.describe_ratio(ratio.ratio, ratio.low, ratio.high)
    text = f"{ratio.night}: {speed.RESULT_WORDS[ratio.result]}, {figures}, {ratio.wheel} against {ratio.baseline}"
    if ratio.result == "could-not-tell":
        return f"{text}; {speed.blind_spot(ratio.smallest_change)}"
    return text


def what_is_unproven(cause: CauseHistory) -> str:
    """Return the end of the sentence "No run since shows that ..."."""
    if cause.baseline:
        return "its workload is no longer slower"
    if cause.shows_when_timed:
        return "its tests pass when they are timed"
    return "its tests pass"


def _describe_latest_ratios(workloads: list[WorkloadHistory]) -> str:
    """Count the results of the last night on which speed was compared."""
    night = workloads[0].nights[-1].night
    latest = [workload.nights[-1] for workload in workloads if workload.nights[-1].night == night]
    baselines = in_a_list(sorted({ratio.baseline for ratio in latest}))
    results = speed.describe_results(Counter(ratio.result for ratio in latest))
    return f"last compared on {night}, {plural(len(latest), 'workload')} with {baselines}: {results}"


def _describe_cause(cause: CauseHistory) -> str:
    """Say since when a cause that is not over has lasted."""
    text = f"began {describe_beginning(cause)}, lasted {plural(cause.lasted_nights, 'night')}"
    if cause.baseline:
        text = f"{shorten(cause.evidence, _LONGEST_REASON)}; {text}"
    if cause.emulated:
        text = f"seen on the emulator, {text}"
    if cause.status == "unproven":
        return f"{text}; last seen {cause.last_seen.night}, and no run since shows that {what_is_unproven(cause)}"
    return f"{text} so far"


def _describe_gaps(gaps: list[NightRange]) -> str:
    """Count the missing nights, and list the latest gaps."""
    listed = [describe_range(gap) for gap in reversed(gaps[-_MOST_OF_A_KIND:])]
    if len(gaps) > _MOST_OF_A_KIND:
        listed.append("and earlier")
    nights = sum(gap.nights for gap in gaps)
    return f"{plural(nights, 'night')}: {', '.join(listed)}"


def _pin_facts(history: History) -> list[FactLine]:
    reason = _why_this_pin(history.pin) if history.pin else _why_no_pin(history)
    rows = [FactLine("why", reason)]
    other = history.other_pin
    if other:
        rows.append(FactLine("or", f"the {other.channel} {other.version}, which passed on a GPU on {other.night}"))
    for rejected in history.passed_over[:_MOST_OF_A_KIND]:
        rows.append(FactLine("not", f"{rejected.version}: {rejected.reason}"))
    return rows


def _why_this_pin(pin: RecommendedPin) -> str:
    text = "It is the newest wheel that passed on a GPU"
    if pin.gpus:
        text += f" ({', '.join(pin.gpus)})"
    text += f", on {pin.night}"
    if pin.waived:
        text += f", with {plural(pin.waived, 'test')} waived"
    return f"{text}."


def _why_no_pin(history: History) -> str:
    if history.passed_over:
        return "No wheel has a pass on a GPU that counts."
    if any(run.kernels_run for run in history.runs):
        return "No wheel passed on a GPU."
    if any(run.kernels_emulated for run in history.runs):
        return "No wheel passed on a GPU: in these runs, only sm_80 kernels ran, and only on an emulator."
    return "No wheel passed on a GPU: in all these runs, kernels were not run and numbers were not checked."
