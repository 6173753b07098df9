"""Says why a job runs, and which of its tests."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

from ci_tool.agent.protocol import TestSelection
from ci_tool.run.execution.forks import ForkClient
from ci_tool.run.jobs import TestJob
from ci_tool.run.test_id import PytestId, TestFile, TestId, TestItem

# The tests can read this in CI_TOOL_ATTEMPT. A rehearsal runs at the host level, to learn which modules to build.
Purpose = Literal["test", "retry", "rerun", "baseline", "rehearsal", "timing", "script"]

_TIME_FOR_EXPERIMENTS = 600  # seconds past a shard's time limit


class Share(NamedTuple):
    """A part of a job's sorted tests: every `step`-th one, from the one with the number `first` on."""

    first: int  # from 1
    step: int


ALL_TESTS = Share(first=1, step=1)


@dataclass(frozen=True)
class Attempt:
    """One execution of a job. The defaults describe the first, which runs all its tests."""

    purpose: Purpose = "test"
    only: Sequence[TestId] | None = None  # in the order in which to run them
    collect_whole_job: bool = False  # import all its test files, since importing one can affect the tests of another
    variables: Mapping[str, str] = field(default_factory=dict)  # to add to the environment
    on_progress: Callable[[], None] = lambda: None  # is called many times a second, to save the results so far
    gpu_share: Share = ALL_TESTS  # the part for one of the GPUs that divide the job's tests
    forks: ForkClient | None = None  # an import of its own, from which a rerun may start
    ends_by: float = math.inf  # a limit of its own, on the clock of `time.monotonic`

    @classmethod
    def alone(cls, purpose: Purpose, tests: Sequence[TestId]) -> Self:
        """Return an attempt that runs these tests without the others.

        A file may fail on import only after the other files, so for a file they are all imported.
        """
        return cls(purpose, tests, collect_whole_job=not all(isinstance(test, TestItem) for test in tests))

    @classmethod
    def in_order(cls, purpose: Purpose, tests: Sequence[TestId]) -> Self:
        """Return an attempt that repeats what one process did: it imports every file, and runs these tests."""
        return cls(purpose, tests, collect_whole_job=True)

    @property
    def is_first(self) -> bool:
        """Whether its results are those that the report shows, and no experiment's."""
        return self.purpose == "test"

    @cached_property
    def chosen_tests(self) -> list[PytestId] | None:
        """What pytest is to run, or None for the whole job. Only the whole job shows a failure outside its tests."""
        if self.only is None:
            return None
        chosen = [test for test in self.only if isinstance(test, PytestId)]
        if len(chosen) < len(self.only):
            return None
        # Under `-x`, a file that fails on import ends pytest before it has found the tests of the later files.
        if self.purpose == "retry" and any(isinstance(test, TestFile) for test in chosen):
            return None
        return chosen

    @property
    def is_of_the_whole_job(self) -> bool:
        """Whether it runs all the tests of the job, or of the job's shard."""
        return self.chosen_tests is None

    @property
    def is_first_of_whole_job(self) -> bool:
        """Whether it is the first attempt, and runs all the tests of the job or of its shard."""
        return self.is_first and self.is_of_the_whole_job

    def deadline(self, job: TestJob) -> float:
        """Return when it is stopped, on the clock of `time.monotonic`."""
        if job.shard is None:
            return self.ends_by
        if self.is_first:
            return job.shard.deadline
        return min(self.ends_by, job.shard.deadline + _TIME_FOR_EXPERIMENTS)

    def share(self, job: TestJob) -> Share:
        """Return its part of the job's tests. The parts of a shard's GPUs together are just that shard's tests.

        For example, shard 1 of 3 has the tests 1, 4, 7, 10. One of its two GPUs gets 1 and 7, and the other 4 and 10.
        """
        if job.shard is None or not self.is_of_the_whole_job:
            return self.gpu_share
        shards = job.shard.count
        return Share(first=job.shard.index + shards * (self.gpu_share.first - 1), step=shards * self.gpu_share.step)

    def selection(self, job: TestJob, skipped: Sequence[PytestId]) -> TestSelection:
        """Return what the agent is told about the tests to run. `skipped` are those that a restart leaves out."""
        only = None
        without = [test.key for test in skipped]
        if self.chosen_tests is None:
            without += sorted(test.key for test in job.left_out)
        else:
            only = [test.key for test in self.chosen_tests]
        share = self.share(job)
        dealt = {}
        if share != ALL_TESTS:
            dealt = {test.key: shard for test, shard in job.dealt.items()}
        return TestSelection(
            only=only,
            without=without,
            keywords=job.keywords,
            share_index=share.first,
            share_count=share.step,
            dealt=dealt,
        )
