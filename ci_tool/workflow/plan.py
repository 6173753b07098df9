"""The plan: which shards run, and all that they must agree on. docs/workflows.md describes it as plan.json.

A plan's id is the hash of its JSON, and every shard's report names that id. So the order of the fields here and in
the nested models is part of the stored format, and so are their defaults. A new field needs an `exclude_if` for its
default, or the plans that are already stored would get new ids.
"""

import datetime
import hashlib
import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from ci_tool.base import redact, writing
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.gate import Gate
from ci_tool.base.levels import LEVELS, Level, LevelName
from ci_tool.base.limits import PLAN
from ci_tool.base.text import read_text, suggest
from ci_tool.config.fields import CudaMajor, is_none
from ci_tool.config.stages import WorkflowStage
from ci_tool.history.migration import CauseTrace
from ci_tool.report.model import ShardInfo, SkippedVersion, WheelInfo
from ci_tool.workflow.containers import docker_options
from ci_tool.workflow.plan_secrets import withhold_baseline, withhold_in_file, withhold_secrets

# A wave is the shards that need the same kind of machine. The waves run in this order, so that the cheap ones fail
# first. In GitHub Actions, each is one matrix of jobs.
WAVES = ("cpu", "gpu", "multi-gpu")
_MOST_JOBS_IN_A_MATRIX = 256  # GitHub's limit
# ci-tool enforces a stage's time limit itself. Its CI job needs this much more, to examine the failures and report.
_EXTRA_JOB_MINUTES = 30


def shard_name(stage: str, index: int) -> str:
    """Return the name by which flags and reports know a shard, such as `A30-7`."""
    return f"{stage}-{index}"


class PlannedStage(BaseModel):
    """One stage of a plan, with where and how it runs."""

    stage: WorkflowStage  # as its workflow has it
    indexes: list[int]  # which of its shards run, counted from 1
    level: LevelName  # --level or a machine without a GPU can make this differ from the stage's
    runner: tuple[str, ...] = ()  # the labels of its CI runner
    cuda: CudaMajor | None = Field(default=None, exclude_if=is_none)  # None leaves it to each shard's machine
    # Whether the project's own tests go to its shards by the cost of their modules, as the built-in ones do.
    deals_own_tests: bool = Field(default=False, exclude_if=lambda value: not value)

    @property
    def capabilities(self) -> Level:
        """What its level can do."""
        return LEVELS[self.level]

    @property
    def wave(self) -> str:
        """The wave in which its shards run."""
        if not self.capabilities.on_gpu:
            return "cpu"
        if self.stage.gpus == 1:
            return "gpu"
        return "multi-gpu"

    @property
    def saves_kernels(self) -> bool:
        """Whether its shards build kernels on a CPU runner, and upload them for later shards and nights."""
        return self.capabilities.builds and not self.capabilities.on_gpu

    def builds_for(self, other: "PlannedStage") -> bool:
        """Whether it builds modules that a stage on a GPU can load."""
        if not self.saves_kernels or self.capabilities.emulates:
            return False
        if self.cuda and other.cuda and self.cuda != other.cuda:
            return False
        return (self.stage.target_arch or self.capabilities.default_arch) == other.stage.target_arch


class Shard(BaseModel):
    """One share of a stage's tests, which is one run and one CI job."""

    planned: PlannedStage
    index: int  # from 1

    @property
    def stage(self) -> WorkflowStage:
        """The stage as its workflow has it."""
        return self.planned.stage

    @property
    def name(self) -> str:
        """Its name, such as `A30-7`."""
        return shard_name(self.stage.name, self.index)

    def info(self) -> ShardInfo:
        """Return its entry for a report, as yet without a result."""
        stage = self.stage
        return ShardInfo(
            name=self.name,
            stage=stage.name,
            index=self.index,
            count=stage.shards,
            gpu=stage.gpu,
            min_passed=stage.min_passed,
            flashinfer_optional=stage.flashinfer_optional,
        )


class Plan(BaseModel):
    """One attempt at a workflow. It is filled in step by step, and must not change once its id has been used."""

    version: Literal[1] = 1
    workflow: str  # its name, or its path if it was given as a file
    fail_fast: bool = True  # a shard that does not pass stops the later ones
    gate: Gate = "all"
    bisect: bool = False
    bisected: list[str | CauseTrace] = []  # the causes whose tracking issues already name the first bad wheel
    stages: list[PlannedStage]
    partial: list[str] = []  # why a pass would not stand for the whole workflow
    warnings: list[str] = []
    spec: str = "release"  # as the command line or the workflow gave it
    exact_spec: str = "release"  # names the candidate on any later day
    index_url: str | None = None
    candidate: WheelInfo | None = None  # None until the wheel is chosen
    skipped_versions: list[SkippedVersion] = []  # newer than the candidate, and passed over
    baseline: str | None = None  # as --baseline. With None, each shard chooses one as a plain run does
    pin_file: str | None = None  # from config.yaml
    commit: str | None = None  # of the project
    is_pull_request: bool = False  # then the shards run code that is not trusted
    # The text of each file, by its path, so that no shard takes these from the code that it tests.
    rules: dict[str, str] = {}
    waivers: dict[str, str] = {}
    # When its wheel was chosen. This tells two attempts apart that agree in all else.
    made: datetime.datetime | None = Field(default=None, exclude_if=is_none)

    @property
    def id(self) -> str:
        """The hash of all its fields."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def shards(self) -> list[Shard]:
        """All the shards, in the order in which they run."""
        by_wave = sorted(self.stages, key=lambda planned: WAVES.index(planned.wave))
        return [Shard(planned=planned, index=index) for planned in by_wave for index in planned.indexes]

    def shard(self, name: str) -> Shard:
        """Return the shard of this name, or raise a UsageError."""
        shards = {shard.name: shard for shard in self.shards}
        if name not in shards:
            raise UsageError(f"the plan has no shard {name!r}", suggest(name, shards, "shards"))
        return shards[name]

    def gpu_stage_of(self, stage: WorkflowStage) -> WorkflowStage | None:
        """Return the stage whose `compile_first` has added this one, or None if the workflow itself has it."""
        for planned in self.stages:
            if planned.stage.compile_first and planned.stage.compile_stage_name == stage.name:
                return planned.stage
        return None

    def planned_shards(self) -> list[ShardInfo]:
        """Return every shard's entry, with the level that it has to reach. One that only reads source has none."""
        entries = []
        for shard in self.shards:
            level = None if shard.stage.impact else shard.planned.level
            entries.append(shard.info().model_copy(update={"level": level}))
        return entries

    def matrix(self, wave: str | None = None) -> list[dict[str, Any]]:
        """Return the `include` list of a GitHub Actions matrix, for one wave or for all."""
        entries = [self._matrix_entry(shard) for shard in self.shards if wave in (None, shard.planned.wave)]
        if len(entries) > _MOST_JOBS_IN_A_MATRIX:
            raise UsageError(
                f"{len(entries)} shards are more than the {_MOST_JOBS_IN_A_MATRIX} jobs of a matrix",
                "Use fewer shards.",
            )
        return entries

    def _matrix_entry(self, shard: Shard) -> dict[str, Any]:
        """Return the values that a shard's job in GitHub Actions reads from `matrix`."""
        planned = shard.planned
        return {
            "name": shard.name,
            "wave": planned.wave,
            "level": planned.level,
            "runner": list(planned.runner),
            "kernels": self._shares_kernels(planned),
            "image": shard.stage.container or "",
            "options": docker_options(shard.stage, planned.capabilities, is_pull_request=self.is_pull_request),
            "minutes": math.ceil(shard.stage.timeout_minutes) + _EXTRA_JOB_MINUTES,
        }

    def _shares_kernels(self, planned: PlannedStage) -> bool:
        """Whether a stage's kernels come and go as artifacts. Any other stage keeps them in its runner's cache."""
        if planned.capabilities.on_gpu:
            return any(other.builds_for(planned) for other in self.stages)
        return planned.saves_kernels

    def save(self, path: Path) -> None:
        """Write the plan without its secrets. This object loses them too, so that its id is that of the file."""
        for planned in self.stages:
            planned.stage = withhold_secrets(planned.stage)
        if self.baseline:
            self.baseline = withhold_baseline(self.baseline)
        self.partial = redact.in_json(self.partial)
        self.warnings = redact.in_json(self.warnings)
        self.rules = {name: withhold_in_file(text) for name, text in self.rules.items()}
        self.waivers = {name: withhold_in_file(text) for name, text in self.waivers.items()}
        writing.save(path, self.model_dump_json(indent=2) + "\n", writing.PLAN)

    @classmethod
    def load(cls, path: Path, expected_id: str | None = None) -> Self:
        """Read a stored plan. With `expected_id`, refuse one that has changed since it was made."""
        hint = "Make it with `ci-tool plan --out`, with this version of ci-tool."
        try:
            plan = cls.model_validate_json(read_text(path, PLAN))
        except OSError as error:
            raise CannotTest(f"cannot read the plan {path}: {error.strerror}", hint) from None
        except ValidationError as error:
            first_error = error.errors()[0]
            field = ".".join(map(str, first_error["loc"]))
            raise UsageError(f"{path} is not a plan: {field} {first_error['msg']}", hint) from None
        if expected_id is not None and plan.id != expected_id:
            raise CannotTest(f"{path} is not the plan that this run made", "A job replaced it. Start the run again.")
        return plan
