"""What the user asked for, in groups. Most fields are the flags of the same name, which `run --help` explains."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ci_tool.base.gate import Gate
from ci_tool.base.levels import LEVELS, LevelName
from ci_tool.base.wheel_options import WheelOptions

if TYPE_CHECKING:  # `--help` imports this file, and must not wait for pydantic
    from ci_tool.history.migration import CauseTrace

NO_BASELINE = "none"  # the value of --baseline
DEFAULT_REPEATS = 5  # how often a flaky test has to pass for a bisection to call a wheel good


@dataclass(frozen=True)
class TestOptions:
    """What to test, and at which level."""

    level: LevelName | Literal["auto"] = "auto"
    arch: str | None = None
    suites: tuple[str, ...] = ()
    keywords: str | None = None  # the expression of -k
    command: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    require_kernels: bool = False
    flashinfer_optional: bool = False
    accept_needs_gpu: bool = False
    test_timeout: float | None = None
    add_multi_gpu_test: bool = False
    # A bisection runs only these jobs, by name: of each the tests with these ids, or with None all of them.
    only: Mapping[str, tuple[str, ...] | None] | None = None
    calls_file: Path | None = None  # for `coverage`: where the agent is to note what each test calls


@dataclass(frozen=True)
class KernelOptions:
    """Where kernel modules come from."""

    store: Path | None = None  # --kernels
    prebuilt: bool = False
    jobs: int | None = None  # how many compilers run at once


@dataclass(frozen=True)
class ConfigOptions:
    """Where the project's triage rules and waivers are."""

    folder: Path | None = None  # --config
    rules: tuple[Path, ...] = ()
    waivers: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Policy:
    """What happens after a failure, and which failures count."""

    baseline: str | None = None  # a spec or NO_BASELINE; with None the run chooses one
    gate: Gate = "all"
    reruns: int = 3
    retries: int = 2
    max_restarts: int = 20
    bisect: bool = False
    disable_fail_fast: bool = False  # the default run goes on to the emulator after a failure too
    is_trial: bool = False  # see `trial`
    good_end: WheelOptions | None = None  # see `against`

    def without_baseline(self) -> "Policy":
        """Return the policy of a run that compares with no other wheel, so that every failure counts."""
        return replace(self, baseline=NO_BASELINE, gate="all", good_end=None)

    def against(self, good_end: WheelOptions) -> "Policy":
        """Return the policy whose baseline is a bisection's good end, which may be on another index than the wheel."""
        return replace(self, baseline=good_end.flashinfer, good_end=good_end)

    def trial(self) -> "Policy":
        """Return the policy for one wheel of a bisection, which only asks whether a failure shows.

        A trial ignores the waivers. It also leaves the store of kernels unpruned, or a bisection's many wheels would
        push the candidate's modules out of it.
        """
        return replace(self.without_baseline(), reruns=0, is_trial=True)


@dataclass(frozen=True)
class SpeedOptions:
    """Whether the candidate is timed against the baseline."""

    compare_speed: bool = False
    speed_threshold: float | None = None  # in percent. With None, the level decides
    # A run that can compare nothing is an error. That is not so if only a stage asked, since a workflow also has to
    # serve the wheels that have no baseline.
    is_required: bool = True
    keeps_workloads: bool = False  # see `without_timing`

    @property
    def has_workloads(self) -> bool:
        """Whether the tests run that exist only to be timed."""
        return self.compare_speed or self.keeps_workloads

    def without_timing(self) -> "SpeedOptions":
        """Return the options of a run that has the same tests, and times none of them."""
        return SpeedOptions(keeps_workloads=self.has_workloads)


@dataclass(frozen=True)
class ShardOptions:
    """What a workflow's stage adds to a run of one of its shards."""

    name: str
    workflow: str
    index: int  # from 1
    count: int  # of the stage's shards
    deals_own_tests: bool  # at the compile level, the user's tests too are dealt by the cost of their modules
    gpu: str | None  # the type of card that the stage names
    gpus: int  # how many it needs
    pytest_args: tuple[str, ...]
    deadline: float  # on the monotonic clock
    stands_alone: bool  # whether the run's own options can reproduce it, without the workflow
    rules: dict[str, str]  # the text of each file, by its name
    waivers: dict[str, str]  # the same
    bisected: tuple["str | CauseTrace", ...]  # the causes whose first bad wheel is known
    gpu_stage: str | None = None  # in a stage that `compile_first` has added, the name of the one that it builds for


@dataclass(frozen=True)
class RunRequest:
    """All that a run is asked to do."""

    wheel: WheelOptions
    tests: TestOptions = TestOptions()
    kernels: KernelOptions = KernelOptions()
    config: ConfigOptions = ConfigOptions()
    policy: Policy = Policy()
    speed: SpeedOptions = SpeedOptions()
    shard: ShardOptions | None = None

    def at_level(self, level: LevelName) -> "RunRequest":
        """Return the same request for another level."""
        kernels = self.kernels
        if LEVELS[level].emulates:  # upstream's prebuilt kernels hold machine code, and the emulator runs PTX
            kernels = replace(kernels, prebuilt=False)
        return replace(self, tests=replace(self.tests, level=level), kernels=kernels)
