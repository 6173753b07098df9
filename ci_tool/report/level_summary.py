"""Says how far a result can be trusted: at which levels it was reached, and where the kernels ran."""

from collections import Counter

from ci_tool.base.levels import LEVELS, LevelName
from ci_tool.base.text import in_a_list, plural
from ci_tool.report.model import Bisection, Failure, Report, StageInfo, level_named

NOT_RUN = "Kernels were not run and numbers were not checked."
_EMULATED = "sm_80 kernels ran on an emulator, not on a GPU."
_PARTLY_EMULATED = "Some stages ran sm_80 kernels on an emulator, not on a GPU."
_LOWEST_FIRST = [level.name for level in LEVELS.values()]


def caveat(report: Report) -> str | None:
    """Return what follows the verdict, or None if kernels ran, all of them on a GPU, and no test was only accepted."""
    sentence = _where_kernels_ran(report)
    if not report.accepted_count:
        return sentence
    accepted = f"{plural(report.accepted_count, 'needs-gpu test')} accepted unchecked."
    return f"{sentence} {accepted}" if sentence else accepted


def _where_kernels_ran(report: Report) -> str | None:
    if not report.numbers_checked:
        return NOT_RUN
    if not report.launches_emulated:
        return None
    if report.kernels_run:
        return _PARTLY_EMULATED
    return _EMULATED


def bisection_caveat(bisection: Bisection) -> str | None:
    """Return the sentence that says where a bisection's kernels ran, or None if the search ran them on a GPU."""
    levels_that_computed = {step.level for step in bisection.steps if step.numbers_checked}
    if not levels_that_computed:
        return NOT_RUN
    # The bad wheel may first have run at a higher level than the search did.
    if bisection.level not in levels_that_computed:
        return "The search itself ran no kernels."
    if level_named(bisection.level).emulates:
        return f"In the search, {_EMULATED}"
    return None


def verdict_levels(report: Report) -> list[LevelName]:
    """Return the levels that the verdict is about, the lowest first."""
    levels = {report.level}
    if report.verdict == "fail":
        levels = _levels_that_failed(report) or levels
    elif report.verdict == "pass" and level_named(report.level).emulates:
        # The emulator has one arch and may have run few tests, so it does not stand for the levels below it.
        levels |= {job.level for job in report.stages}
    return [level for level in _LOWEST_FIRST if level in levels]


def _levels_that_failed(report: Report) -> set[LevelName | None]:
    levels = {shard.level for shard in report.shards if shard.verdict == "fail"}
    levels |= {part.level for failure in report.failures if failure.blocking for part in failure.each_part}
    return levels - {None}


def verdict_scope(report: Report) -> str:
    """Return the words after "passed" or "failed", such as "at level host (arch 9.0a)". Empty if there is no level."""
    levels = verdict_levels(report)
    if len(levels) > 1 and not report.shards:
        return ", and ".join(_describe_jobs_at(report, level) for level in levels)
    return ", and ".join(_at_level(level, _arch_at(report, level)) for level in levels)


def where_seen(failure: Failure, report: Report) -> str | None:
    """Return the level and the arch of a failure, if the run had several levels."""
    if failure.level is None or not has_several_levels(report):
        return None
    return _at_level(failure.level, failure.arch)


def has_several_levels(report: Report) -> bool:
    """Return whether the jobs ran at more than one level. Never true of a workflow, whose shards tell the levels."""
    return not report.shards and len({job.level for job in report.stages}) > 1


def describe_levels(report: Report) -> list[str]:
    """Return a line for each level with its jobs and their outcomes, if the run had several levels."""
    if not has_several_levels(report):
        return []
    lines = []
    for level in _LOWEST_FIRST:
        jobs = _jobs_at(report, level)
        if not jobs:
            continue
        line = _describe_jobs_at(report, level)
        names = {job.name for job in jobs}
        # Merged runs may have a job of one name at two levels. A test names only its job, so its level is then unknown.
        if all(job in jobs for job in report.stages if job.name in names):
            line += f": {_count_outcomes(report, names)}"
        lines.append(line)
    return lines


def _count_outcomes(report: Report, job_names: set[str]) -> str:
    outcomes = Counter(test.outcome for test in report.tests if test.stage in job_names)
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) or "no test ended"


def describe_launches(report: Report) -> str:
    """Say how many kernel launches ran on a GPU, were emulated, or were only recorded."""
    on_gpu = report.launches_on_a_gpu
    emulated = report.launches_emulated
    recorded = report.kernel_launches - on_gpu - emulated
    level = level_named(report.level)
    if not level.computes:
        return f"{plural(recorded, 'kernel launch')} recorded"
    if level.emulates:
        text = f"{plural(emulated, 'kernel launch')} emulated"
    elif emulated:
        text = f"{plural(on_gpu, 'kernel launch')} on a GPU, {emulated} emulated"
    else:
        text = plural(on_gpu, "kernel launch")
    if recorded:
        text += f", and {recorded} only recorded at a lower level"
    return text


def describe_job_launches(report: Report, job: StageInfo) -> str:
    """Return one job's launches for a table's cell, such as "12 recorded"."""
    level = report.level_of(job)
    if level.on_gpu:
        return str(job.kernel_launches)
    if level.emulates:
        return f"{job.kernel_launches} emulated"
    return f"{job.kernel_launches} recorded"


def _describe_jobs_at(report: Report, level: LevelName) -> str:
    """Return, for example, "rope and page at level host (arch 9.0a)"."""
    names = dict.fromkeys(job.name for job in _jobs_at(report, level))
    return f"{in_a_list(list(names))} {_at_level(level, _arch_at(report, level))}"


def _at_level(level: LevelName, arch: str | None) -> str:
    if arch:
        return f"at level {level} (arch {arch})"
    return f"at level {level}"


def _jobs_at(report: Report, level: LevelName) -> list[StageInfo]:
    return [job for job in report.stages if (job.level or report.level) == level]


def _arch_at(report: Report, level: LevelName) -> str | None:
    """Return the arch of that level's jobs, if they all have the same."""
    if level == report.level:
        return report.arch
    arches = {job.arch for job in _jobs_at(report, level)}
    return arches.pop() if len(arches) == 1 else None
