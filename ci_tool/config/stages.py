"""The schema of a stage: one entry of a workflow, which says what to run and on which kind of machine."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ci_tool.base import redact
from ci_tool.base.arches import can_imitate, parse_arch
from ci_tool.base.errors import UsageError
from ci_tool.base.gpu_types import ARCHES, gpu_type_in
from ci_tool.base.levels import GPU, HOST, LEVELS, Level, LevelName
from ci_tool.base.text import suggest
from ci_tool.config.fields import CudaMajor, Strings, Text, is_none

# Words that mean the same with and without a shell.
_PLAIN_COMMAND = re.compile(r"[\w ./:,+-]*")


def _check_name(text: str) -> str:
    # It becomes the name of a job, an artifact and a folder.
    # A compile stage has its stage's name with a suffix, and has to be read back from a plan.
    if not re.fullmatch(r"\w[\w .\[\]+-]{0,69}(-compile)?", text):
        raise ValueError(f"{text!r} cannot name a stage\nUse letters, digits, spaces and _ . + - [ ], 70 at most.")
    return " ".join(text.split())


def _normalise_arch(text: str) -> str:
    try:
        return parse_arch(text)
    except UsageError as error:
        raise ValueError(f"{text!r} is not an architecture that FlashInfer supports\n{error.hint}") from None


def _check_variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{name!r} cannot name a variable\nUse letters, digits and _.")
    return name


def _check_volume(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]+|(/[\w.-]+)+/?", text, re.ASCII):
        raise ValueError(
            f"{text!r} is no Docker volume\nGive its name, or the absolute path of a folder on the runner."
        )
    return text


def _check_docker_options(text: str) -> str:
    _as_arguments(text)  # which refuses an open quote
    if redact.text(text) != text:
        raise ValueError(
            "it holds a secret, which the job's log would show\nWrite `--env NAME`, and set NAME on the runner."
        )
    return text.replace("\n", " ")


def _as_arguments(value: object) -> object:
    """Split text into words as a shell would. A list stays as it is."""
    if not isinstance(value, str):
        return value or ()
    try:
        return shlex.split(value)
    except ValueError as error:
        raise ValueError(f"{error}\nClose the quotes, or write a list.") from None


def _as_command(value: object) -> object:
    """Turn text into a command's arguments, through `bash -c` if it needs a shell. A list stays as it is."""
    if not isinstance(value, str):
        return value or ()
    if _PLAIN_COMMAND.fullmatch(value.strip()):
        return value.split()
    return ("bash", "-eo", "pipefail", "-c", value)


def _without_percent_sign(value: object) -> object:
    if isinstance(value, str):
        return value.removesuffix("%")
    return value


_Command = Annotated[tuple[str, ...], BeforeValidator(_as_command)]
_Arguments = Annotated[tuple[str, ...], BeforeValidator(_as_arguments)]
_VariableName = Annotated[str, AfterValidator(_check_variable_name)]
_VariableValue = Annotated[str, BeforeValidator(lambda value: value or "")]
_DockerOptions = Annotated[Text, AfterValidator(_check_docker_options)]
_Volume = Annotated[Text, AfterValidator(_check_volume)]
_ShardCount = Annotated[int, Field(ge=1, le=256)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Percent = Annotated[_Positive, BeforeValidator(_without_percent_sign)]


class WorkflowStage(BaseModel):
    """One stage. docs/workflows.md describes the keys for users.

    Plans store stages, and a plan's id is a hash of them. So the order and defaults of the fields must not change.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    name: Annotated[Text, AfterValidator(_check_name)]

    # What it runs: exactly one of these.
    suites: Strings = ()
    command: _Command = ()
    impact: Text | None = None  # the path of source code to check against the wheel's API

    # Where it runs.
    level: LevelName | None = None  # see `demanded_level`
    gpu: Text | None = None  # a type, such as H100
    gpus: Annotated[int, Field(ge=1, le=1024)] = 1  # how many of them
    # Whether a machine without a GPU runs it at `host` in the card's place. Otherwise it is left out there.
    imitate: bool = Field(default=True, exclude_if=lambda imitates: imitates)
    arch: Annotated[Text, AfterValidator(_normalise_arch)] | None = None  # see `target_arch`
    runner: Strings = ()  # labels, in place of those from config.yaml
    container: Text | None = None  # the image of its job on GitHub
    container_options: _DockerOptions | None = Field(default=None, exclude_if=is_none)  # for `docker create`
    container_cache: _Volume | None = Field(default=None, exclude_if=is_none)  # keeps ci-tool's cache between jobs

    # How it runs.
    setup: _Command = ()  # a command to run first
    env: dict[_VariableName, _VariableValue] = {}
    pytest_args: _Arguments = ()
    logs: Strings = ()  # as --log
    require_kernels: bool = False

    # Its environment. Apart from `compile_first`, each key is the option of `ci-tool run` that has the same name.
    python: Text | None = None
    layer: bool = False
    prebuilt: bool = False
    compile_first: bool = False  # see `compile_stage`
    cuda: CudaMajor | None = Field(default=None, exclude_if=is_none)
    torch: Text | None = None
    extra: Strings = Field((), alias="with")
    requirements: Strings = ()
    constraints: Strings = ()

    # Its size, and what counts as a pass.
    shards: _ShardCount = 1  # how many parts its tests are split into
    compile_shards: _ShardCount | None = Field(default=None, exclude_if=is_none)  # the same for its compile stage
    timeout_minutes: Annotated[_Positive, Field(le=7000)] = 120  # for one shard
    test_timeout: _Positive | None = None  # in seconds
    min_passed: Annotated[int, Field(ge=0)] = 0  # tests, in all its shards together
    # It may pass without importing FlashInfer. False is not stored, so that older plans keep their ids.
    flashinfer_optional: bool = Field(default=False, exclude_if=lambda is_optional: not is_optional)
    accept_needs_gpu: bool = Field(default=False, exclude_if=lambda accepts: not accepts)  # as the option
    # For `impact`, as its --fail-on. Without it, only breaks fail the stage.
    fail_on: Literal["breaks", "warnings"] | None = Field(default=None, exclude_if=is_none)
    compare_speed: bool = Field(default=False, exclude_if=lambda compares: not compares)  # as the option
    speed_threshold: _Percent | None = Field(default=None, exclude_if=is_none)  # the same

    @property
    def demanded_level(self) -> Level:
        """The level that it names. Without one, that is `gpu` if it names a GPU, and else `host`."""
        if self.level:
            return LEVELS[self.level]
        if self.gpu:
            return GPU
        return HOST

    @property
    def needs_gpu(self) -> bool:
        """Whether it needs a real GPU. At a lower level, `gpu` only says which one to imitate."""
        return self.demanded_level.on_gpu

    @property
    def target_arch(self) -> str | None:
        """The architecture that it names, or else that of its type of GPU."""
        if self.arch:
            return self.arch
        gpu_type = gpu_type_in(self.gpu or "")
        return ARCHES[gpu_type] if gpu_type else None

    @property
    def compile_stage_name(self) -> str:
        """The name of the stage that `compile_first` adds."""
        return f"{self.name}-compile"

    def compile_stage(self, shards: int) -> Self:
        """Return the stage that builds this one's kernels beforehand, on a runner with no GPU."""
        changes = {
            "name": self.compile_stage_name,
            "level": "compile",
            "gpus": 1,
            "imitate": True,
            # These two are about the machine with the GPU.
            "runner": (),
            "container_options": None,
            "min_passed": 0,
            "shards": shards,
            "compile_first": False,
            "compile_shards": None,
            "compare_speed": False,
            "speed_threshold": None,
        }
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        self._check_what_it_runs()
        self._check_where_it_runs()
        return self

    def _check_what_it_runs(self) -> None:
        tasks = [task for task in (self.suites, self.command, self.impact) if task]
        if len(tasks) != 1:
            raise ValueError(f"{self.name} needs suites, a command or impact\nGive one of the three.")
        if self.impact and (self.gpu or self.shards > 1 or self.demanded_level.builds):
            raise ValueError(f"{self.name} only reads source\nRemove its gpu, level and shards.")
        if self.pytest_args and not self.suites:
            raise ValueError(f"{self.name} has pytest_args and no suites\nPut them into its command.")
        if self.logs and not self.command:
            raise ValueError(f"{self.name} has logs and no command\nRemove them.")

    def _check_where_it_runs(self) -> None:
        if not self.gpu and (self.needs_gpu or self.gpus > 1):
            raise ValueError(f"{self.name} needs a GPU and names no type\nAdd one, such as `gpu: H100`.")
        if self.gpus > 1 and not self.needs_gpu:
            raise ValueError(f"{self.name} has several GPUs at level {self.level}\nRemove one of the two keys.")
        if not self.imitate and (self.level or not self.gpu):
            raise ValueError(f"{self.name} has imitate, which is for a stage with a gpu and no level\nRemove it.")
        if self.compile_first and not self.gpu:
            raise ValueError(f"{self.name} has compile_first, which is for a stage with a GPU\nRemove it.")
        if self.gpu and not self.target_arch:
            hint = suggest(self.gpu, ARCHES, "known types")
            raise ValueError(f"unknown GPU type {self.gpu!r}\n{hint} For another type, give its `arch` too.")
        if not can_imitate(self.demanded_level, self.target_arch):
            raise ValueError(
                f"{self.name} is for arch {self.target_arch}, and only sm_80 is emulated\n"
                "Remove its gpu and arch, or choose another level."
            )
