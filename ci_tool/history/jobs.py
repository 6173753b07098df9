"""Looks up where each job of a report ran, and how it ended."""

from collections import defaultdict
from collections.abc import Iterable

from ci_tool.base.levels import LevelName
from ci_tool.history.places import TestPlace
from ci_tool.history.stand_ins import IMPORT, speed_of, when_timed, whole_stage
from ci_tool.report.model import Failure, Report, TestResult, Verdict, level_named


class JobIndex:
    """The jobs of one report, by the names that its tests give. In a workflow, a job has its shard's name."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._started = {job.name for job in report.stages}  # a shard may have ended before its job started
        self._jobs_that_failed: dict[str, set[str]] = defaultdict(set)  # by test id
        for test in report.tests:
            if test.outcome == "failed":
                self._jobs_that_failed[test.id].add(test.stage)

        # A job has several places only if plain runs were merged that each had a job of that name.
        self.places: dict[str, set[TestPlace]] = {}
        for job in report.stages:
            place = self._place(job.level or report.level, job.arch or report.arch, stage=job.name)
            self.places.setdefault(job.name, set()).add(place)

        self._shard_verdicts: dict[str, Verdict] = {}
        for shard in report.shards:
            if report.is_single_shard:
                place = self._place(report.level, report.arch, stage=shard.stage, gpu=shard.gpu)
            else:
                # The environment of a merged report is that of just one shard, so it must not supply the GPU.
                place = TestPlace(level=level_named(shard.level), arch=shard.arch, gpu=shard.gpu, stage=shard.stage)
                self._shard_verdicts[shard.name] = shard.verdict or "error"
            self.places[shard.name] = {place}

    def places_of(self, job: str) -> set[TestPlace]:
        """Return where a job ran. One that the report does not list counts as having the report's level and arch."""
        if job in self.places:
            return self.places[job]
        return {self._place(self._report.level, self._report.arch, stage=job or None)}

    def verdict_of(self, job: str) -> Verdict:
        """Return the verdict of the job's shard in a merged report, and otherwise that of the report."""
        return self._shard_verdicts.get(job, self._report.verdict)

    def ids_by_place(self, tests: Iterable[TestResult]) -> defaultdict[TestPlace, set[str]]:
        """Return the ids of these tests, by the places in which their jobs ran."""
        ids_by_job = defaultdict(list)
        for test in tests:
            ids_by_job[test.stage].append(test.id)
        by_place: defaultdict[TestPlace, set[str]] = defaultdict(set)
        for job, ids in ids_by_job.items():
            for place in self.places_of(job):
                by_place[place].update(ids)
        return by_place

    def tests_of(self, failure: Failure) -> dict[TestPlace, set[str]]:
        """Return the tests, or the names that stand in for them, that have to pass before this failure is over."""
        by_place: dict[TestPlace, set[str]] = defaultdict(set)
        for part in failure.each_part:
            for place, tests in self._tests_of_part(part).items():
                by_place[place] |= tests
        return by_place

    def _tests_of_part(self, failure: Failure) -> dict[TestPlace, set[str]]:
        named_jobs = failure.job_names
        if failure.level and not named_jobs and not failure.tests:
            # The import failed. The jobs of a lower level may have passed before that.
            return {self._place(failure.level, failure.arch, stage=None): {IMPORT}}
        by_place: dict[TestPlace, set[str]] = defaultdict(set)
        for job, tests in self._failed_by_job(failure.tests, named_jobs).items():
            for place in self.places_of(job):
                if tests:
                    by_place[place] |= {_name_to_pass(test, failure, place) for test in tests}
                elif job in self._started:
                    by_place[place].add(whole_stage(place.stage))
                else:
                    by_place[place].add(IMPORT)
        return by_place

    def _failed_by_job(self, tests: list[str], named_jobs: list[str]) -> dict[str, set[str]]:
        """Return which of a failure's tests failed in each of its jobs. If it names no job, any job counts."""
        by_job: dict[str, set[str]] = {job: set() for job in named_jobs}
        for test in tests:
            for job in self._jobs_that_failed.get(test, ()):
                if not named_jobs or job in by_job:
                    by_job.setdefault(job, set()).add(test)
        if any(by_job.values()):
            return by_job
        # No result says where it failed, so it counts for each job that may have had it.
        return {job: set(tests) for job in named_jobs or self._started or [""]}

    def _place(
        self, level_name: LevelName | None, arch: str | None, *, stage: str | None, gpu: str | None = None
    ) -> TestPlace:
        """Return a place on the report's own machine, whose first card stands in for an unnamed GPU."""
        level = level_named(level_name)
        environment = self._report.environment
        if not gpu and level.on_gpu and environment and environment.gpus:
            gpu = environment.gpus[0]
        return TestPlace(level=level, arch=arch, gpu=gpu, stage=stage)


def _name_to_pass(test: str, failure: Failure, place: TestPlace) -> str:
    if failure.measurement:
        return speed_of(test, failure.measurement, place.level)
    if failure.shows_when_timed:
        return when_timed(test)
    return test
