"""Everything that passes between the CLI and the agent: variables, files and events.

The CLI configures the agent through environment variables, and gives each command an empty *event folder*. Every
Python process of that command appends events to one file there, as lines of JSON, and the CLI reads them as they come.

Both sides import this module, so mypy checks that they agree. It must stay cheap to import, and must load on
Python 3.9, because every Python process that a script starts imports it.
"""

from __future__ import annotations

import enum
import os
import re
import signal
from typing import Literal, TypedDict, Union


class EnvVar:
    """The names of the environment variables. docs/ describes the first four to the authors of suites."""

    LEVEL = "CI_TOOL_LEVEL"  # the level's name. The agent itself goes by EXECUTION
    ARCH = "CI_TOOL_ARCH"  # the architecture of the imitated card
    ATTEMPT = "CI_TOOL_ATTEMPT"  # why the command runs: test, retry, rerun, baseline, rehearsal, timing or script
    COMPARE_SPEED = "CI_TOOL_COMPARE_SPEED"  # set to 1 if the run compares the speed of two wheels

    # The CLI sets these for every command.
    EVENTS = "CI_TOOL_EVENTS"  # the event folder. The agent starts only where this is set
    EXECUTION = "CI_TOOL_EXECUTION"  # a value of `Execution`
    STARTUP = "CI_TOOL_STARTUP"  # the script with which the environment's .pth file starts the agent
    UV = "CI_TOOL_UV"  # the program behind the environment's `pip`

    # The CLI sets these where they apply.
    BUILDER = "CI_TOOL_KERNELS"  # a `build.builder.Builder`, as JSON
    EMULATOR = "CI_TOOL_EMULATOR"  # the folder of the emulator's native library
    PREBUILT = "CI_TOOL_PREBUILT"  # the folders of upstream's kernel packages, separated by colons
    TRITON_FAULT = "CI_TOOL_TRITON_FAULT"  # why Triton cannot compile its launcher on this machine
    KERNEL_CALLS = "CI_TOOL_KERNEL_CALLS"  # the file to which the agent appends each `CallRecord`
    FOR_THE_EMULATOR = "CI_TOOL_FOR_THE_EMULATOR"  # this rehearsal names the modules for a run at `emulate`
    CALLS = "CI_TOOL_CALLS"  # the file to which the agent appends each `CallsOfTest`
    STEPS = "CI_TOOL_STEPS"  # the file to which the agent appends each `Step`
    STEPS_OF = "CI_TOOL_STEPS_OF"  # the folder of the suites, whose code makes those steps
    SCRIPT = "CI_TOOL_SCRIPT"  # the file that suites/run_script.py is to run
    GPU_PART = "CI_TOOL_PART"  # which of the GPUs that share a job's tests this command uses, from 0
    FORGIVEN_STEPS = "CI_TOOL_FORGIVEN_STEPS"  # the numbers of the steps that are to exit with 0 on an exception
    LEFTOVERS = "CI_TOOL_LEFTOVERS"  # `LeftoverSettings`, as JSON
    BYTECODE_TRAP = "CI_TOOL_BYTECODE_TRAP"  # a PYTHONPYCACHEPREFIX that is only for processes without the agent
    FORK_SOCKET = "CI_TOOL_FORKS"  # the descriptor on which the probe is to serve each `ForkRequest`

    # The agent sets these for the children of its process.
    TEST = "CI_TOOL_TEST"  # the key of the test, or the path of the test file, that is running
    INSIDE_A_STEP = "CI_TOOL_INSIDE_A_STEP"  # a Python process of this command started the child
    INSIDE_PYTEST = "CI_TOOL_PYTEST_REPORTER"  # a pytest that reports its tests started the child


class Execution(enum.Enum):
    """What happens when FlashInfer launches a kernel."""

    RECORD = "record"  # the launch is counted, and nothing runs
    EMULATE = "emulate"  # the kernel runs on the CPU
    NATIVE = "native"  # the kernel runs on the GPU

    @property
    def computes(self) -> bool:
        """Whether kernels write their results, so that tests can check them."""
        return self is not Execution.RECORD

    @property
    def on_gpu(self) -> bool:
        """Whether the device is real. Otherwise CPU tensors stand in for its memory."""
        return self is Execution.NATIVE


# The files of the event folder

EVENTS_FILE = "events.jsonl"  # one `Event` to a line
SELECTION_FILE = "subset.json"  # a `TestSelection`, which the CLI writes just before it starts the command
STACKS_FILE = "stacks.txt"  # a process appends its Python stacks here when it gets STACK_SIGNAL
STACK_SIGNAL = signal.SIGRTMIN + 7
LAUNCHES_SUFFIX = ".launches"  # one such file for each process holds its count of launches, as a native 64-bit integer
CAPTURED_STREAMS = ("out", "err")


def captured_output_file(pid: int, stream: str) -> str:
    """Return the name of the file in which a pytest captures one of the CAPTURED_STREAMS of its running test."""
    return f"{pid}.{stream}.captured"


def collected_tests_file(number: int) -> str:
    """Return the name of the file in which the n-th pytest of a script lists its tests for the later ones."""
    return f"pytest-{number}.jsonl"


# Test keys. A key is a test's pytest id with an absolute path, or the path of a test file. If several pytests of one
# script run the same test, all but the first add a suffix such as " <run 2>".

_RUN_SUFFIX = re.compile(r" <run ([2-9]|[1-9][0-9]+)>\Z")


def with_run(test: str, run: int) -> str:
    """Return the key for one run of a test or a file. Runs count from 1."""
    if run == 1:
        return test
    return f"{test} <run {run}>"


def without_run(key: str) -> str:
    """Return the id of the test, or the path of the file, that a key stands for."""
    return _RUN_SUFFIX.sub("", key)


def run_of(key: str) -> int:
    """Return which run of a test or a file a key stands for."""
    suffix = _RUN_SUFFIX.search(key)
    if suffix is None:
        return 1
    return int(suffix[1])


def function_of(test: str) -> str:
    """Return a test's id without its parameters."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]


# Judgements that both sides must make alike

OFF_THE_SCALE = 1e9  # a `tolerance_used` that is NaN or infinite, which JSON cannot hold

# What the dynamic loader says on a machine without NVIDIA's driver.
NO_DRIVER = r"lib(?:cuda|nvidia-ml)\.so[.\d]*:? cannot (?:open shared object file|found)"
# What torch, Triton, NVML, the CUDA libraries and the loader say when code reaches past the agent for a real device.
NO_DEVICE = re.compile(
    r"Found no NVIDIA driver|Torch not compiled with CUDA|No CUDA GPUs are available"
    r"|CUDA driver version is insufficient|no CUDA-capable device|cudaError(?:NoDevice|InsufficientDriver)"
    rf"|CUDA_ERROR_(?:NO_DEVICE|NOT_INITIALIZED)|{NO_DRIVER}"
    r"|Failed to dlopen libcuda|is an NVIDIA driver library|NVML Shared Library Not Found"
    r"|expected device_type=cuda|0 active drivers|only supported with GPUs|cudnnHandle Create failed"
    r"|No backend type associated with device type cpu|Failure finding \"(?:lib)?cuda|Tried to instantiate dummy base"
)
# Caches that are keyed by their contents, and Linux's pseudo-files. It is left uncompiled to keep this import cheap.
_CACHE = r"/(?:__pycache__|\.pytest_cache|\.git|\.triton|huggingface|torchinductor_[^/]*)(?:/|$)|^/(?:proc|sys|dev)/"


def is_a_cache(path: os.PathLike[str]) -> bool:
    """Return whether a path lies where nothing that an earlier attempt left can change a test's outcome."""
    return re.search(_CACHE, os.fspath(path)) is not None


# From the CLI to the agent


class TestSelection(TypedDict):
    """Which of its tests a pytest is to run."""

    only: list[str] | None  # the keys of tests, functions, files or folders, in the order to run them. None is all
    without: list[str]  # the keys of tests, files or folders to leave out
    keywords: str | None  # an expression for -k, which has to hold beside the one that pytest has already
    share_index: int  # of the sorted tests, run every `share_count`-th from this one on. The first is 1
    share_count: int
    dealt: dict[str, int]  # the share of some tests by their key, whatever their place among the sorted tests


class LeftoverSettings(TypedDict):
    """Asks the agent to report the use of any file that an earlier attempt of this run left behind."""

    since_ns: int  # when the run began
    ignored: list[str]  # ci-tool's own folders
    is_rerun: bool  # otherwise the command runs on the baseline


class ForkRequest(TypedDict):
    """Asks the fork server to start a pytest."""

    arguments: list[str]
    variables: dict[str, str]  # only those that differ from the probe's
    cwd: str


class BuildRequest(TypedDict):
    """Asks the build worker for some kernel modules."""

    recipes: list[str]  # each from `ModuleRecipe.to_json`
    functions: dict[str, list[str]] | None  # the functions to examine, by recipe id. With None, no module is loaded


# Events of any Python process. A field `test` holds the key of the test or the file that the process runs or was
# started by, and None outside pytest. A *limit* is the reason why only a higher level could judge something.


class RaisedError(TypedDict):
    """The description of one exception."""

    text: str  # its traceback, without source lines
    loops: list[str]  # the loop variables of the code under test, as `name=value`
    values: str  # the numbers on the failing line
    kernels: list[str]  # the functions of FlashInfer that had launched a kernel


class ProcessStarted(TypedDict):
    """The agent has started in a new process or a fork."""

    kind: Literal["process-started"]
    pid: int


class StepStarted(TypedDict):
    """The new process is a *step* of the command, which means that no other Python process started it."""

    kind: Literal["step-started"]
    pid: int
    is_background: bool  # a shell started it with `&`


class StepExitedBadly(TypedDict):
    """A step has failed through `sys.exit`."""

    kind: Literal["step-exited-badly"]
    pid: int


class ProcessEnded(TypedDict):
    """An exception is ending a process, or the process exits after it has read values that no kernel computed."""

    kind: Literal["process-ended"]
    pid: int
    test: str | None
    status: int | None  # its exit status, if that is known
    limit: str | None
    errors: list[RaisedError]  # empty if it ended at a limit
    is_os_error: bool  # as a client's is, whose server has gone
    is_pytest: bool
    has_flashinfer: bool  # it had imported FlashInfer


class FlashInferImported(TypedDict):
    """A process has begun to import FlashInfer."""

    kind: Literal["flashinfer-imported"]
    file: str | None  # its __init__.py


class BuildStarted(TypedDict):
    """A process is waiting for a kernel module to be built."""

    kind: Literal["build-started"]
    name: str


class BuildEnded(TypedDict):
    """That wait is over, whether or not the build succeeded."""

    kind: Literal["build-ended"]


class ModuleUsed(TypedDict):
    """FlashInfer has been given a kernel module, or a substitute for it."""

    kind: Literal["module-used"]
    name: str


class WrapperRaised(TypedDict):
    """The `run` of an attention wrapper has raised a ValueError, which its caller may catch."""

    kind: Literal["wrapper-raised"]
    text: str  # the traceback, with the dtypes that `plan` was given


class ChildLaunched(TypedDict):
    """A process that a test started has launched its first kernel."""

    kind: Literal["child-launched"]
    test: str | None


class KernelFaulted(TypedDict):
    """The emulator has found a fault in a kernel. The test may catch the exception."""

    kind: Literal["kernel-faulted"]
    test: str | None
    fault: str


class LimitReached(TypedDict):
    """A process has reached a limit, and may go on as if it had not."""

    kind: Literal["limit-reached"]
    test: str | None
    limit: str


class LeftoverUsed(TypedDict):
    """A process has used a file that an earlier attempt left behind."""

    kind: Literal["leftover-used"]
    test: str | None
    path: str


# Events of the pytest plugin


class PytestStarted(TypedDict):
    """A pytest is about to load its conftest.py files."""

    kind: Literal["pytest-started"]


class TestsCollected(TypedDict):
    """A pytest has chosen the tests that it will run."""

    kind: Literal["tests-collected"]
    keys: list[str]


class UnprovenMark(TypedDict):
    """The arguments of `pytest.mark.unproven`."""

    reason: str
    kernels_only: bool  # its calls are known to get through FlashInfer's Python layer


class TestsUnproven(TypedDict):
    """Some of the tests that are about to run have never been seen to pass."""

    kind: Literal["tests-unproven"]
    marks: dict[str, UnprovenMark]  # by the test's key


class TestsDivided(TypedDict):
    """A pytest runs only a share of these tests. All shares must have been taken from the same list."""

    kind: Literal["tests-divided"]
    ids: list[str]


class TestStarted(TypedDict):
    """A test, or the import of a test file, has begun."""

    kind: Literal["test-started"]
    key: str
    pid: int


class FileImported(TypedDict):
    """The import of a test file has ended."""

    kind: Literal["file-imported"]
    key: str


ReportedOutcome = Literal["passed", "failed", "skipped", "needs-gpu", "not-run"]


class PhaseError(TypedDict):
    """One of the ways in which a test failed."""

    phase: str  # setup, call or teardown, followed by the name of the test or the subtest
    error: RaisedError


class TestEnded(TypedDict):
    """A test has ended, or a file has failed or skipped itself on import."""

    kind: Literal["test-ended"]
    key: str
    outcome: ReportedOutcome
    detail: str | None  # why it was skipped, or needs a GPU
    errors: list[PhaseError]
    seconds: float
    tolerance_used: float | None  # its worst error as a share of its tolerance, if it recorded one
    reached_a_kernel: bool  # of FlashInfer, in this process
    skipped_subtests: list[str]  # their reasons, if the test passed
    is_expected_failure: bool  # it is marked `xfail`, or called `pytest.xfail`
    expected_error: str  # the traceback of the exception that counted as its expected failure


class WorkloadFound(TypedDict):
    """A test has something to time."""

    kind: Literal["workload-found"]
    test: str | None


# What is measured of a workload. The first two are in seconds, and the last two are the emulator's counts.
Quantity = Literal["host-time", "kernel-time", "peak-memory", "instructions", "memory-traffic"]


class WorkloadMeasured(TypedDict):
    """A process whose attempt is `timing` has measured one quantity of a workload."""

    kind: Literal["workload-measured"]
    test: str | None
    name: str  # of the workload, within its test
    quantity: Quantity
    value: float  # for one call


class ContextBroken(TypedDict):
    """A test has left the CUDA context unusable, so its pytest stops."""

    kind: Literal["context-broken"]


class PytestEnded(TypedDict):
    """A pytest is about to exit."""

    kind: Literal["pytest-ended"]
    status: int
    collected: bool  # it got as far as its tests, or had no need to, as with --help
    has_failures: bool
    has_exit_hooks: bool  # a plugin or a conftest.py has a hook that can set the exit status


# The event of the probe, which imports torch and FlashInfer once before any test


class ProbeFacts(TypedDict, total=False):
    """Some of what the probe learns. `ci_tool.run.probe.Probe` explains each field."""

    phase: Literal["torch", "device", "flashinfer", "done"]
    packages: dict[str, str]
    companions: dict[str, str | None]
    torch: str
    cuda: str | None
    capability: tuple[int, int]
    gpu_count: int
    file: str | None
    version: str | None
    commit: str | None
    attached: bool
    error: str
    limit: str | None


class ProbeLearned(TypedDict):
    """The probe sends each fact at once, because its next import may crash."""

    kind: Literal["probe-learned"]
    facts: ProbeFacts


# Events of the build worker


class CompileStarted(TypedDict):
    """A module is not in the store, so the worker has begun to build it, or one more of its objects."""

    kind: Literal["compile-started"]
    recipe_id: str


class CompileEnded(TypedDict):
    """A module is ready, or will not be."""

    kind: Literal["compile-ended"]
    recipe_id: str
    outcome: str  # from `BuildOutcome.to_json`


class LibraryLoaded(TypedDict):
    """The worker has tried to load a module."""

    kind: Literal["library-loaded"]
    recipe_id: str
    error: str | None


class FunctionExamined(TypedDict):
    """The worker has asked a loaded module about one function."""

    kind: Literal["function-examined"]
    recipe_id: str
    name: str
    exists: bool
    argument_count: int | None  # None if the function does not tell


class ExaminerExited(TypedDict):
    """The process that loaded a module has ended."""

    kind: Literal["examiner-exited"]
    recipe_id: str
    status: int


# Python 3.9 cannot evaluate `A | B`.
Event = Union[  # noqa: UP007
    ProcessStarted, StepStarted, StepExitedBadly, ProcessEnded,
    FlashInferImported, BuildStarted, BuildEnded, ModuleUsed, WrapperRaised, ChildLaunched, KernelFaulted, LimitReached,
    LeftoverUsed,
    PytestStarted, TestsCollected, TestsUnproven, TestsDivided, TestStarted, FileImported, TestEnded, ContextBroken,
    WorkloadFound, WorkloadMeasured, PytestEnded,
    ProbeLearned,
    CompileStarted, CompileEnded, LibraryLoaded, FunctionExamined, ExaminerExited,
]  # fmt: skip


# The lines of the file that EnvVar.KERNEL_CALLS names. They tell the compile level what to build and to check.


class RecipeRecord(TypedDict):
    """FlashInfer asked for a module that nvcc builds."""

    kind: Literal["recipe"]
    recipe: str  # from `ModuleRecipe.to_json`


class OtherKernelRecord(TypedDict):
    """FlashInfer asked for a kernel that nvcc does not build, such as one in CuTe DSL."""

    kind: Literal["other-kernel"]
    name: str


class ModuleUse(TypedDict):
    """A test loaded a module, looked up one of its functions, or called one."""

    kind: Literal["use"]
    recipe_id: str
    test: str | None
    function: str | None  # None if the module was loaded
    argument_count: int | None  # None unless the function was called
    is_optional: bool  # the caller had asked whether the function exists
    stack: str


CallRecord = Union[RecipeRecord, OtherKernelRecord, ModuleUse]  # noqa: UP007


class CallsOfTest(TypedDict):
    """A line of the file that EnvVar.CALLS names. Each callee is a module, a name, and unless it is a class, a line."""

    test: str  # its pytest id, relative to the suites' folder
    direct: list[tuple[str, str, int | None]]  # what the test itself called
    internal: list[tuple[str, str, int | None]]  # what FlashInfer called
    checked: list[tuple[str, str, int | None]]  # the direct calls whose results it compares where kernels run
    checked_at_host: list[tuple[str, str, int | None]]  # those that need no kernel for that
    suits_the_emulator: bool  # no mark leaves its numbers to a real card


# The lines of the file that EnvVar.STEPS names, from which the script of a bug report is made.

StepKind = Literal[
    "flashinfer",  # a call of FlashInfer
    "import",  # `from ... import`
    "lookup",  # an attribute is read or set, or a module is imported by its name
    "torch",  # an operation on tensors, or on a generator, a stream or a graph
    "setting",  # a change that holds for the whole process
    "part",  # an item of another step's result
    "block",  # the head of a `with`
    "form-check",  # the failed check of a shape and a dtype
    "reference-check",  # the failed comparison of a result with its reference
    "element-check",  # the same for a few elements, whose expected values are written out
]


class _StepDetails(TypedDict, total=False):
    obstacle: str  # a value in its code that Python source cannot hold, such as "a path"
    exact: str  # other code for the same tensor, which needs no earlier step
    similar: str  # such code for a tensor with other values
    parameters: dict[str, str]  # the names that it has for its arguments, by their ids
    position: tuple[int, int]  # of a part of a tuple: its index, and the tuple's length
    claim: str  # how the message of a check begins


class Step(_StepDetails):
    """One thing that a built-in case has done. `steps/recorder.py` says what a place is."""

    id: str  # which is also the variable for its result in the code of later steps
    kind: StepKind
    code: str
    has_ended: bool  # otherwise it has raised an error, or has ended the process
    in_a_test: bool  # and not while the test's file was imported
    blocks: list[str]  # the steps of the `with` blocks around it, from the outermost on
    reads: list[str]  # places
    changes: list[str]
    names: dict[str, str]  # what the case calls the results of some steps, by their ids
