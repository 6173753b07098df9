"""Decides which reports belong to one run of a workflow, and what that run still lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Self

from ci_tool.base import suites
from ci_tool.base.gate import Gate
from ci_tool.base.text import plural
from ci_tool.report.model import Report, ShardInfo, WheelInfo, level_named
from ci_tool.workflow.plan import Plan, shard_name

_AN_IMPORT = f"{suites.IMPORTS}/test_imports.py::"  # how the ids of that suite's cases begin


@dataclass(frozen=True)
class ExpectedRun:
    """What all the reports of one run have in common."""

    plan_id: str | None  # None for runs without a workflow
    shards: list[ShardInfo]  # those of the plan, each with the level to reach. Empty if they are not known
    wheel: WheelInfo | None
    commit: str | None  # of the project
    gate: Gate | None  # known only from the plan's own file

    @classmethod
    def of(cls, plan: Plan | None, reports: Sequence[Report]) -> Self:
        """Take each fact from the plan. Without one, take it from the first report that has it."""
        commit = next((report.commit for report in reports if report.commit), None)
        if plan:
            return cls(
                plan_id=plan.id,
                shards=plan.planned_shards(),
                wheel=plan.candidate,
                commit=plan.commit or commit,
                gate=plan.gate,
            )
        wheel = next((report.candidate for report in reports if report.candidate), None)
        sharded = next((report for report in reports if report.shards), Report())
        return cls(plan_id=sharded.plan_id, shards=sharded.planned_shards, wheel=wheel, commit=commit, gate=None)

    @property
    def has_plan_file(self) -> bool:
        """Whether the facts come from the plan itself, and not from what the reports say of it."""
        return self.gate is not None

    def shard(self, name: str) -> ShardInfo | None:
        """Return the planned shard of this name, if there is one."""
        return next((shard for shard in self.shards if shard.name == name), None)


def reason_to_refuse(report: Report, expected: ExpectedRun, accepted: Sequence[Report]) -> str | None:
    """Return why a report cannot be merged with those accepted before it, or None if it can."""
    return (
        _why_from_another_run(report, expected)
        or _why_a_duplicate(report, accepted)
        or _why_pass_is_false(report, expected)
    )


def missing_shards(present: Sequence[ShardInfo], expected: ExpectedRun) -> list[ShardInfo]:
    """Return the shards that have no report."""
    wanted = expected.shards or _all_shards_of_their_stages(present)
    present_names = {shard.name for shard in present}
    # In a report's `shards`, the level is the one that was reached.
    return [shard.model_copy(update={"level": None}) for shard in wanted if shard.name not in present_names]


def stage_problems(merged: Report) -> Iterator[str]:
    """Yield what each stage lacks as a whole, which none of its shards can tell alone."""
    by_stage: dict[str, list[ShardInfo]] = defaultdict(list)
    for shard in merged.shards:
        by_stage[shard.stage].append(shard)

    for name, shards in by_stage.items():
        passing = {shard.name for shard in shards if shard.verdict == "pass"}
        passed = _counted_passes(passing, merged)
        needed = shards[0].min_passed
        # `min_passed` is for the whole stage, so it does not apply where only some of its shards were selected.
        if len(passing) == shards[0].count and passed < needed:
            yield f"stage {name} passed {plural(passed, 'test')}, and needs {needed}"
        if len(passing) == len(shards) and _lacks_an_import(shards, merged):
            yield f"no shard of stage {name} imported FlashInfer, and it does not say `flashinfer_optional: true`"
        if _collected_different_tests(passing, merged):
            yield f"the shards of {name} collected or dealt different tests, so some may have run in none"


def cuda_disagreements(plan: Plan, reports: Sequence[Report]) -> Iterator[str]:
    """Yield a warning for each GPU stage that could use nothing of what was built for it, because of its CUDA."""
    majors: dict[str, set[str]] = defaultdict(set)  # by the stage's name
    for report in reports:
        if report.shards and report.environment and report.environment.cuda:
            majors[report.shards[0].stage].add(report.environment.cuda.partition(".")[0])

    for planned in plan.stages:
        if not planned.capabilities.on_gpu:
            continue
        name = planned.stage.name
        built = {major for other in plan.stages if other.builds_for(planned) for major in majors[other.stage.name]}
        lacking = majors[name] - built
        if built and lacking:
            yield (
                f"{name} ran with CUDA {min(lacking)}, and its kernels were built for CUDA {min(built)}, so it had to "
                f"build them again on the GPU. Give the stage or its runner `cuda: {min(lacking)}`, "
                "and the runner that compiles a toolkit of that version."
            )


def _counted_passes(shards: Set[str], merged: Report) -> int:
    """Count the passes for `min_passed`. A wheel's hundreds of imports must not make up for other tests that skip."""
    tests = [test for test in merged.tests if test.stage in shards]  # in a workflow, that is the shard's name
    beyond_imports = [test for test in tests if not test.id.startswith(_AN_IMPORT)]
    tests = beyond_imports or tests
    passed = sum(test.outcome == "passed" for test in tests)
    # One known cause may fail hundreds of cases, so they count too. Real passes still have to make up half.
    known = {test for use in merged.waivers if use.cause for test in use.tests}
    waived = sum(test.outcome == "waived" and test.id in known for test in tests)
    return passed + min(waived, passed)


def _why_from_another_run(report: Report, expected: ExpectedRun) -> str | None:
    if expected.has_plan_file and len(report.shards) != 1:
        return "it is of no shard in the plan"
    if report.shards and report.plan_id != expected.plan_id:
        return "it comes from another plan"
    if expected.shards and not all(expected.shard(shard.name) for shard in report.shards):
        return "it is of no shard in the plan"
    if report.verdict == "error":  # it may have ended before it had a wheel, and rules out a pass anyway
        return None
    if report.shards and report.commit != expected.commit:
        return f"it tested commit {report.commit}, and not {expected.commit}"
    tested = _version_and_hash(report.candidate)
    wanted = _version_and_hash(expected.wheel)
    if report.candidate is None or tested != wanted:
        return f"it tested the wheel {tested}, and not {wanted}"
    return None


def _version_and_hash(wheel: WheelInfo | None) -> str:
    if wheel is None:
        return "none"
    return f"{wheel.version} (sha256 {wheel.sha256})"


def _why_a_duplicate(report: Report, accepted: Sequence[Report]) -> str | None:
    names = [shard.name for shard in report.shards]
    accepted_names = {shard.name for other in accepted for shard in other.shards}
    if accepted_names.intersection(names) or len(set(names)) < len(names):
        return "that shard has another report already"
    # Comparing the start times first saves comparing whole reports.
    if any(other.started == report.started and other == report for other in accepted):
        return "it is a copy of another report"
    return None


def _why_pass_is_false(report: Report, expected: ExpectedRun) -> str | None:
    """Return why a report's claim to have passed cannot be believed. The job that wrote it is not trusted."""
    if report.verdict != "pass":
        return None
    if len(report.shards) == 1:
        planned = expected.shard(report.shards[0].name)
        if planned and not _reached_its_level(report, planned):
            return f"it reached the level {report.level}, and not {planned.level}"
    if report.error or report.counts["not-run"]:
        return "it says pass, and its run did not finish"
    if not _tests_allow_a_pass(report, expected.gate or report.gate):
        return "it says pass, and its tests do not"
    return None


def _reached_its_level(report: Report, planned: ShardInfo) -> bool:
    if planned.level is None:  # the stage only reads source
        return True
    return report.level is not None and level_named(report.level).covers(level_named(planned.level))


def _tests_allow_a_pass(report: Report, gate: Gate) -> bool:
    if any(failure.blocking for failure in report.failures):
        return False
    counts = report.counts
    if counts["failed"]:  # only this gate lets a failed test through, and only for a cause that is listed
        return gate == "regressions" and bool(report.failures)
    return counts["passed"] + counts["waived"] > 0 or 0 < report.accepted_count == counts["needs-gpu"]


def _all_shards_of_their_stages(shards: Sequence[ShardInfo]) -> list[ShardInfo]:
    """Return what can be expected without a plan: each shard knows how many its stage has."""
    one_of_each_stage = {shard.stage: shard for shard in shards}
    return [
        ShardInfo(name=shard_name(stage, index), stage=stage, index=index, count=shard.count, gpu=shard.gpu)
        for stage, shard in one_of_each_stage.items()
        for index in range(1, shard.count + 1)
    ]


def _lacks_an_import(shards: Sequence[ShardInfo], merged: Report) -> bool:
    """Whether a stage had to import FlashInfer, and none of its shards did.

    One of several shards may rightly leave FlashInfer alone. A stage's only shard has checked this itself.
    """
    if shards[0].count == 1 or all(shard.flashinfer_optional for shard in shards):
        return False
    names = {shard.name for shard in shards}
    return not any(job.flashinfer_imported or job.kernel_launches for job in merged.stages if job.name in names)


def _collected_different_tests(shard_names: Set[str], merged: Report) -> bool:
    """Whether the shards took their shares from different lists of tests. A shard's jobs all bear its name."""
    digests_by_shard = defaultdict(list)
    for job in merged.stages:
        if job.name in shard_names and job.collection:
            digests_by_shard[job.name].append(job.collection)
    return len({tuple(digests) for digests in digests_by_shard.values()}) > 1
