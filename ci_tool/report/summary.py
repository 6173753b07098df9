"""Words the statements that every form of a report makes, as plain text."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ci_tool.base.involvement import involves_flashinfer
from ci_tool.base.text import in_a_list, plural
from ci_tool.report import speed
from ci_tool.report.level_summary import caveat, describe_launches, describe_levels, has_several_levels, verdict_scope
from ci_tool.report.model import (
    Action,
    Bisection,
    Changes,
    EnvironmentInfo,
    Failure,
    KernelCounts,
    Report,
    WaiverUse,
    WheelInfo,
    level_named,
)

_SHARD_ENDINGS = {"pass": "passed", "fail": "failed", "error": "could not test", None: "no report"}
_SHORT_HASH = 12  # characters
FIRST_FEW = 3  # tests or lines
_ACTION_TITLES = {"upstream": "What upstream should do", "project": "What the project can do"}


class FactLine(NamedTuple):
    """One labelled line, such as ("baseline", "0.6.17 at ...")."""

    label: str
    text: str


def headline(report: Report) -> str:
    """Return the verdict, with the wheel and the levels that it is about."""
    return _headline(report, verdict_scope(report))


def one_line(report: Report, limit: int) -> str:
    """Return the verdict and its caveat. If they are longer than `limit`, the levels are left out, never the caveat."""
    sentence = caveat(report) or ""
    line = f"{headline(report)}. {sentence}".rstrip()
    if len(line) <= limit:
        return line
    return f"{_headline(report, scope='')}. {sentence}".rstrip()


def _headline(report: Report, scope: str) -> str:
    """Word the verdict. `scope` says at which levels it holds, and may be empty."""
    wheel = "FlashInfer"
    if report.candidate:
        wheel += f" {report.candidate.version}"
    if report.verdict == "error":
        return f"ERROR: could not test {wheel} {scope}".rstrip()

    verdict = report.verdict.upper()
    if report.partial:
        verdict += " (Partly Tested)"
    if report.verdict == "fail":
        blocking = [failure for failure in report.failures if failure.blocking]
        if blocking and not any(map(points_at_the_wheel, blocking)):
            return f"{verdict}: tests failed with {wheel} {scope}".rstrip()
        return f"{verdict}: {wheel} failed {scope}".rstrip()
    if not report.failures:
        return f"{verdict}: {wheel} passed {scope}".rstrip()
    if scope and has_several_levels(report):
        scope = f"in {scope}"  # it opens with the names of jobs
    return f"{verdict}: {wheel} showed no regression {scope}".rstrip() + ", though tests failed"


def points_at_the_wheel(failure: Failure) -> bool:
    """Return whether FlashInfer appears in the failure, or the baseline has shown that the candidate brought it."""
    if failure.owner == "upstream" or failure.comparison == "regression":
        return True
    return involves_flashinfer(failure.evidence, failure.frame, failure.stack or "")


def facts(report: Report, *, most_conflicts: int | None = None) -> list[FactLine]:
    """Return the lines that stand under the verdict. Conflicts past `most_conflicts` are only counted."""
    rows = []
    if report.error:
        rows += [FactLine("error", report.error.message), FactLine("next", report.error.hint)]
    if report.candidate:
        rows.append(FactLine("wheel", describe_wheel(report.candidate)))
    rows += [FactLine("skipped", f"{skipped.version}: {skipped.reason}") for skipped in report.skipped_versions]
    if report.baseline:
        rows += [FactLine("baseline", describe_wheel(report.baseline)), *changes(report)]
    if report.environment:
        rows.append(FactLine("with", describe_environment(report.environment)))
    if report.stages:
        rows.append(FactLine("tests", f"{_describe_outcomes(report)}; {describe_launches(report)}"))
    rows += [FactLine("speed", text) for text in speed.summarise(report)]
    if report.accepted_count:
        tests = plural(report.accepted_count, "test")
        rows.append(FactLine("accepted", f"{tests} reached a kernel, whose numbers only a GPU can check"))
    if report.kernels:
        rows.append(FactLine("kernels", _describe_kernels(report.kernels)))
    rows += [FactLine("stages", text) for text in _describe_shards(report) + describe_levels(report)]
    rows += [FactLine("partly", reason) for reason in report.partial]
    waivers = [_describe_waiver(use, report) for use in report.waivers]
    rows += [FactLine("waiver", text) for text in waivers if text]
    conflicts = report.conflicts[:most_conflicts]
    rows += [FactLine("conflict", conflict) for conflict in conflicts]
    if conflicts != report.conflicts:
        rows.append(FactLine("conflict", f"and {len(report.conflicts) - len(conflicts)} more, which the report lists"))
    rows += [FactLine("warning", warning) for warning in report.warnings]
    return rows


def changes(report: Report) -> list[FactLine]:
    """Return the lines that say what differs between the baseline and the candidate."""
    return _describe_changes(report.changes)


def bisection(search: Bisection | None) -> list[FactLine]:
    """Return the lines that say with which wheel a failure began. There are none unless a search found both ends."""
    if search is None or not search.last_good or not search.first_bad:
        return []
    if search.untested:
        since = (
            f"{search.last_good} is good and {search.first_bad} is bad. It may also have begun with "
            f"{' or '.join(search.untested)}, which could not be judged"
        )
    else:
        since = f"{search.first_bad} is the first bad wheel, and {search.last_good} the last good one"
    rows = [FactLine("since", since), *_describe_changes(search.changes)]
    rows += [FactLine("API", change) for change in search.api_changes]
    if level_named(search.level).emulates:
        rows.append(FactLine("note", "These wheels were compared on an emulator of sm_80, not on a GPU."))
    rows += [FactLine("note", note) for note in search.notes]
    return rows


def cause_title(failure: Failure) -> str:
    """Return a failure's heading, such as "api-break (owner: upstream, 3 tests, regression), cause ID"."""
    notes = [f"owner: {in_a_list(failure.owners)}"]
    if failure.tests:
        notes.append(plural(len(failure.tests), "test"))
    if failure.comparison:
        notes.append(failure.comparison)
    if failure.is_emulated:
        notes.append("on the emulator")
    title = f"{failure.category} ({', '.join(notes)}), cause {failure.cause}"
    if failure.is_guess:
        return f"perhaps {title}"
    return title


def first_few(names: Sequence[str]) -> str:
    """Name the first tests or lines, and count the others."""
    text = ", ".join(names[:FIRST_FEW])
    if len(names) > FIRST_FEW:
        text += f" and {len(names) - FIRST_FEW} more"
    return text


def advice(failure: Failure) -> list[FactLine]:
    """Return one line of advice, or one for each party if both can act."""
    if len(failure.actions) < 2:
        return [FactLine("advice", failure.advice)]
    return [FactLine(action.party, _describe_action(action)) for action in failure.actions]


def side_by_side(failure: Failure) -> list[FactLine]:
    """Return the title and the text of a column for each party, or nothing unless both can act."""
    if len(failure.actions) < 2:
        return []
    return [FactLine(_ACTION_TITLES[action.party], _describe_action(action)) for action in failure.actions]


def describe_part(part: Failure) -> str:
    """Say where one part of an entry showed, and how."""
    where = first_few(part.tests) or part.frame or ", ".join(part.job_names)
    return f"{where}: {part.evidence}"


def lack_of_a_waiver(failure: Failure) -> str | None:
    """Say why no waiver is offered, where a reader would look for one."""
    if failure.why_no_waiver:
        return f"none would give a true pass, since {failure.why_no_waiver}"
    return None


def waived_thing(use: WaiverUse) -> str:
    """Name what a waiver is for: its causes, or else its category."""
    if use.cause:
        return f"cause {in_a_list(use.cause)}"
    return use.category


def timing(report: Report) -> str:
    """Return the time of each step, on one line."""
    return ", ".join(f"{step.name} {step.seconds:.1f} s" for step in report.steps)


def describe_wheel(wheel: WheelInfo) -> str:
    """Return a wheel's file name, its age and its hashes. One without a hash is named by its version and address."""
    file_name = wheel.url.rpartition("/")[2]
    parts = [file_name if wheel.sha256 else f"{wheel.version} at {wheel.url}"]
    if wheel.age_days is not None:
        parts.append(f"nightly of {wheel.nightly_date}, {plural(wheel.age_days, 'day')} old")
    if wheel.sha256:
        parts.append(f"sha256 {wheel.sha256[:_SHORT_HASH]}")
    if wheel.commit:
        parts.append(f"commit {wheel.commit[:_SHORT_HASH]}")
    return ", ".join(parts)


def describe_environment(environment: EnvironmentInfo) -> str:
    """Return the main versions and the cards, such as "Python 3.12.3, torch 2.9.0, 2 x NVIDIA H100"."""
    versions = {
        "Python": environment.python,
        "torch": environment.torch,
        "CUDA": environment.cuda,
        "driver": environment.driver,
    }
    parts = [f"{name} {version}" for name, version in versions.items() if version]
    parts += [f"{count} x {card}" for card, count in Counter(environment.gpus).items()]
    if not environment.gpus:
        parts.append("no GPU")
    return ", ".join(parts)


def _describe_action(action: Action) -> str:
    if all(line in action.advice for line in action.lines):
        return action.advice
    return f"{action.advice} See {first_few(action.lines)}."


def _describe_outcomes(report: Report) -> str:
    always_named = ("passed", "failed")
    counts = [f"{count} {outcome}" for outcome, count in report.counts.items() if count or outcome in always_named]
    return ", ".join(counts)


def _describe_kernels(kernels: KernelCounts) -> str:
    text = f"{plural(kernels.built, 'module')} built, {kernels.reused} reused"
    if kernels.prebuilt:
        text += f", {kernels.prebuilt} prebuilt"
    if kernels.failed:
        text += f", {kernels.failed} failed"
    if kernels.objects_reused:
        objects = kernels.objects_built + kernels.objects_reused
        text += f" (building took {kernels.objects_reused} of {objects} objects from the store)"
    return text


def _describe_changes(difference: Changes | None) -> list[FactLine]:
    if difference is None:
        return []
    rows = []
    if difference.commits:
        rows.append(FactLine("commits", difference.commits))
    if difference.packages_known:
        packages = ", ".join(
            f"{package.name} {package.baseline or 'absent'} to {package.candidate or 'absent'}"
            for package in difference.packages
        )
        rows.append(FactLine("packages", packages or "the same on both wheels"))
    return rows


def _describe_shards(report: Report) -> list[str]:
    """Return a line for each way in which shards ended, such as "passed at gpu: H100-1, H100-2"."""
    if report.is_single_shard:
        return []
    names_by_ending = defaultdict(list)
    for shard in report.shards:
        ending = _SHARD_ENDINGS[shard.verdict]
        if shard.level:
            ending += f" at {shard.level}"
        names_by_ending[ending].append(shard.name)
    return [f"{ending}: {', '.join(names)}" for ending, names in names_by_ending.items()]


def _describe_waiver(use: WaiverUse, report: Report) -> str | None:
    """Return a line about a waiver, or None if its status is not worth one."""
    tests = plural(len(use.tests), "test")
    if use.status == "used":
        return f"{use.where} waives {waived_thing(use)} in {tests} until {use.expires}: {use.reason}"
    if use.status == "expired" and use.tests:
        return f"{use.where} expired on {use.expires}, and no longer covers {tests}"
    if use.status == "expired":
        return f"{use.where} expired on {use.expires}"
    if use.status == "unneeded":
        return f"{use.where} is no longer needed: {use.test} passed"
    if use.status == "unproven" and any(failure.ids.intersection(use.cause) for failure in report.failures):
        return f"{use.where} does not cover {waived_thing(use)}. Replace it with the waiver that is offered below"
    if use.status == "unproven" and use.cause:
        return f"{use.where} covered nothing here. Remove it if the tests that had {waived_thing(use)} have run"
    return None
