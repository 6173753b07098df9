"""Plans the jobs of a run: the built-in suites, the user's own suites, and a command."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ci_tool.base import suites
from ci_tool.base.errors import UsageError
from ci_tool.base.resources import SUITES
from ci_tool.run.request import RunRequest, ShardOptions, TestOptions
from ci_tool.run.test_id import PytestId, TestFile, TestItem, parse_key

_DEFAULT_TEST_TIMEOUT = 600.0
_COMMAND = "command"  # the name of the job that runs a command
_SELECTIONS = {suites.SMOKE: suites.IN_SMOKE, suites.ALL: suites.IN_ALL}  # the names that stand for several folders
BUILT_IN_PREFIX = "builtin:"  # names a built-in suite even if the project has tests of that name


@dataclass(frozen=True)
class TestJob:
    """One suite or command of a run. Messages and the report's JSON call it a stage."""

    name: str
    kind: Literal["built-in", "suite", "command"]
    arguments: tuple[str, ...]  # the command, or the paths that pytest collects
    pytest_options: tuple[str, ...] = ()
    keywords: str | None = None  # the expression of -k
    logs: tuple[str, ...] = ()  # the values of --log
    test_timeout: float | None = None  # in seconds. None is no limit
    requires_kernels: bool = False  # it fails if it launches none
    requires_import: bool = True  # it cannot pass without importing FlashInfer
    may_skip_every_test: bool = False  # under `all` or -k, it may have no case for this wheel, card or level
    accepts_needs_gpu: bool = False  # a test that reaches its kernels and then needs a GPU stands in for a pass
    shard: ShardOptions | None = None
    # The shard of each test that does not simply go to the next one in turn. See `kernels/dealing.py`.
    dealt: Mapping[TestItem, int] = field(default_factory=dict, hash=False)
    # `execution/unfinished.py` sets these two. They take a script past failures that were let through, so that its
    # later steps run.
    left_out: frozenset[PytestId] = frozenset()  # the tests that failed
    forgiven_steps: frozenset[int] = frozenset()  # the Python steps that are to exit with 0 on an exception

    @property
    def can_run_on_several_gpus(self) -> bool:
        """Whether its tests can be divided among the GPUs, with one GPU for each part."""
        if self.kind == "command" or (self.shard and self.shard.gpus > 1):
            return False
        needs_every_gpu = any(suite.gpus > 1 for suite in self.built_in_suites)
        return not needs_every_gpu and not self.is_one_test

    @property
    def is_one_test(self) -> bool:
        """Whether it names a single test, and not a file or a folder."""
        return len(self.arguments) == 1 and isinstance(parse_key(self.arguments[0]), TestItem)

    @property
    def built_in_suites(self) -> list[suites.Suite]:
        """The built-in suites of which it runs all or a part."""
        if self.kind != "built-in":
            return []
        paths = [Path(parse_key(argument).path) for argument in self.arguments]
        return [suites.BY_NAME[path.relative_to(SUITES).parts[0]] for path in paths]

    @property
    def is_script(self) -> bool:
        """Whether it is a command other than a bare pytest."""
        program, *arguments = self.arguments
        is_pytest = Path(program).name == "pytest" or arguments[:2] == ["-m", "pytest"]
        return self.kind == "command" and not is_pytest

    @property
    def is_shell_script(self) -> bool:
        """Whether it is a script whose program is not Python, so that the agent cannot see into that program."""
        return self.is_script and not Path(self.arguments[0]).name.startswith("python")

    @property
    def can_be_forked(self) -> bool:
        """Whether its pytest may start with FlashInfer imported. The user's code and options may have to act first."""
        return self.kind == "built-in" and not (self.shard and self.shard.pytest_args)

    def suite_argument(self, public_id: str | None) -> str:
        """Return the value of --suite that runs one of its tests, or with None all of them."""
        name = public_id or self.name
        if self.kind == "built-in" and _is_shadowed_by_the_project(parse_key(name).path):
            return BUILT_IN_PREFIX + name
        return name

    def public_id(self, test: PytestId) -> str:
        """Return the id by which reports and waivers name a test. It has a relative path, and ignores `test.run`."""
        path = self._public_path(test.path)
        if isinstance(test, TestFile):
            return path
        return f"{path}::{test.name}"

    def parse_public_ids(self, public_ids: Iterable[str]) -> list[PytestId]:
        """Return the tests that these ids name, without those that cannot be this job's."""
        is_built_in = self.kind == "built-in"
        tests = [test for test in map(parse_key, public_ids) if _is_built_in(test.path) == is_built_in]
        return [replace(test, path=str(self._root / test.path)) for test in tests]

    @property
    def _root(self) -> Path:
        """The folder to which its public ids are relative."""
        return SUITES if self.kind == "built-in" else Path.cwd()

    def _public_path(self, path: str) -> str:
        try:
            relative = str(Path(path).relative_to(self._root))
        except ValueError:
            return path
        if self.kind != "built-in" and _is_built_in(relative):  # the user's file must not pass for the built-in one
            return f"./{relative}"
        return relative


def plan_jobs(request: RunRequest) -> list[TestJob]:
    """Return the jobs that a request asks for, in the order in which they run."""
    options = request.tests
    if options.logs and not options.command:
        raise UsageError("--log names a command's log files, and there is no command", "Add `-- COMMAND`.")
    if options.keywords and options.command:
        raise UsageError("-k selects only among suites, and there is a command", "Give -k to the command's own pytest.")
    # Two names for the same tests give one job.
    named = [member for name in _suite_names(options) for member in _members_of(parse_suite(name))]
    jobs = list({(job.arguments, job.pytest_options): job for job in named}.values())
    if options.command:
        jobs.append(TestJob(_COMMAND, "command", options.command, logs=options.logs))
    if request.shard:
        jobs = _join_for_a_shard(jobs, request.shard)
    return [_with_requirements(job, request) for job in jobs]


def _suite_names(options: TestOptions) -> list[str]:
    names = list(options.suites)
    if not names and not options.command:
        names = [BUILT_IN_PREFIX + name for name in suites.DEFAULT]
    if options.add_multi_gpu_test:
        names.append(BUILT_IN_PREFIX + suites.MULTI_GPU)
    return names


def _members_of(job: TestJob) -> list[TestJob]:
    """Return a job for each suite in `all`, so that each has its own process and row. Any other job stays whole."""
    if job.kind != "built-in" or job.name != suites.ALL:
        return [job]
    return [
        replace(parse_suite(BUILT_IN_PREFIX + name), may_skip_every_test=not suites.BY_NAME[name].always_launches)
        for name in suites.IN_ALL
    ]


def _join_for_a_shard(jobs: list[TestJob], shard: ShardOptions) -> list[TestJob]:
    """Join the suites of one kind and with the same options, so that their tests are divided together."""
    arguments: dict[TestJob, list[str]] = defaultdict(list)  # by the job that they will be given to
    for job in jobs:
        options = (*job.pytest_options, *shard.pytest_args)
        joined = TestJob(shard.name, job.kind, arguments=(), pytest_options=options, logs=job.logs)
        arguments[joined] += job.arguments
    return [replace(joined, arguments=tuple(paths), shard=shard) for joined, paths in arguments.items()]


def _with_requirements(job: TestJob, request: RunRequest) -> TestJob:
    """Return the job with its time limit, and with what it has to do in order to pass."""
    options = request.tests
    test_timeout = options.test_timeout or None
    if test_timeout is None and job.kind != "command":
        test_timeout = _DEFAULT_TEST_TIMEOUT
    # One shard's tests may not need FlashInfer. The merge of the shards' reports checks the stage as a whole.
    is_one_of_several_shards = request.shard is not None and request.shard.count > 1
    return replace(
        job,
        keywords=options.keywords,
        may_skip_every_test=job.may_skip_every_test or bool(options.keywords),
        test_timeout=test_timeout,
        requires_import=not (options.flashinfer_optional or is_one_of_several_shards),
        requires_kernels=_requires_kernels(job, options),
        accepts_needs_gpu=options.accept_needs_gpu and job.kind != "built-in",
    )


def _requires_kernels(job: TestJob, options: TestOptions) -> bool:
    if job.kind == "built-in" and not options.keywords:  # -k may leave only cases that launch none
        return any(suite.always_launches for suite in job.built_in_suites)
    return options.require_kernels


def parse_suite(value: str) -> TestJob:
    """Return the job for a value of --suite. The project's own tests win over a built-in suite of the same name."""
    has_prefix = value.startswith(BUILT_IN_PREFIX)
    name = value.removeprefix(BUILT_IN_PREFIX)
    test = parse_key(name)
    if has_prefix or not _is_shadowed_by_the_project(test.path):
        if name in _SELECTIONS:
            folders = tuple(str(SUITES / suite) for suite in _SELECTIONS[name])
            return TestJob(name, "built-in", folders, pytest_options=("-m", name) if name == suites.SMOKE else ())
        if _is_built_in(test.path):
            return TestJob(name, "built-in", (_pytest_argument(test, SUITES),))
    if has_prefix or not _exists(test.path):
        raise _unknown_suite(value)
    if name in (_COMMAND, *_SELECTIONS) or _is_built_in(test.path):  # another job may have this name
        name = f"./{name}"
    return TestJob(name, "suite", (_pytest_argument(test, Path.cwd()),))


def _pytest_argument(test: PytestId, root: Path) -> str:
    return replace(test, path=str(root / test.path)).key


def _unknown_suite(value: str) -> UsageError:
    hint = f"The built-in suites are {', '.join(suites.NAMES)}."
    nearest = difflib.get_close_matches(value.removeprefix(BUILT_IN_PREFIX), suites.NAMES, n=1)
    if nearest:
        hint = f"Did you mean {nearest[0]}? {hint}"
    return UsageError(f"--suite {value!r} is neither a built-in suite nor an existing path", hint)


def _is_built_in(relative_path: str) -> bool:
    """Whether this is the path of a built-in suite, or of a file in one."""
    return relative_path.partition("/")[0] in suites.BY_NAME and _exists(SUITES / relative_path)


def _is_shadowed_by_the_project(relative_path: str) -> bool:
    """Whether the working folder has its own path of a built-in name. A folder `model` of weights is not meant."""
    is_a_built_in_name = relative_path in _SELECTIONS or _is_built_in(relative_path)
    if not is_a_built_in_name or Path.cwd() == SUITES:
        return False
    path = Path(relative_path)
    if not suites.yields_only_to_tests(path.parts[0]):
        return path.exists()
    if path.is_file():
        return path.suffix == ".py"
    return any(file.match("test_*.py") or file.match("*_test.py") for file in path.rglob("*.py"))


def _exists(path: str | Path) -> bool:
    """Unlike `Path.exists`, this is false for an empty name, and does not raise for one that is too long."""
    return os.path.exists(path)  # noqa: PTH110
