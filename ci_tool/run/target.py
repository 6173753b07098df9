"""An environment that is ready for tests at one level, and the variables that start the agent in its processes."""

import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from ci_tool import agent
from ci_tool.agent.build.builder import Builder
from ci_tool.agent.fake_cuda import card
from ci_tool.agent.protocol import EnvVar, Execution
from ci_tool.base.arches import capability
from ci_tool.base.cache import Cache
from ci_tool.base.compilers import Toolkit
from ci_tool.base.errors import CannotTest
from ci_tool.base.gpu_driver import could_reach_a_gpu
from ci_tool.base.levels import Level
from ci_tool.envs.environment import Environment
from ci_tool.envs.uv import Uv
from ci_tool.run.execution.event_folder import EventFolder
from ci_tool.run.execution.forks import ForkClient
from ci_tool.run.machine_check.facts import Problem

PYTEST_PLUGIN = "ci_tool_plugin.pytest_plugin.entry"

_STARTUP_FOLDER = Path(agent.__file__).parent / "startup"
# All attempts of a run share one seed, or the same set would print in different orders.
_HASH_SEED = str(secrets.randbits(32))
_NOT_INHERITED = (
    # These would lead a child out of the environment, strip its assertions, or make every import slow.
    "PYTHONHOME",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "PYTHONOPTIMIZE",
    "PYTHONDONTWRITEBYTECODE",
    # This would build kernels for other cards.
    "FLASHINFER_CUDA_ARCH_LIST",
    # These are options of the CLI. The first may hold a password.
    "CI_TOOL_INDEX_URL",
    "CI_TOOL_KERNELS_DIR",
    # An outer run may have set these, if ci-tool itself runs as a test.
    EnvVar.BUILDER,
    EnvVar.BYTECODE_TRAP,
    EnvVar.CALLS,
    EnvVar.COMPARE_SPEED,
    EnvVar.EMULATOR,
    EnvVar.FOR_THE_EMULATOR,
    EnvVar.GPU_PART,
    EnvVar.INSIDE_A_STEP,
    EnvVar.INSIDE_PYTEST,
    EnvVar.LEFTOVERS,
    EnvVar.PREBUILT,
    EnvVar.STEPS,
    EnvVar.TEST,
    EnvVar.TRITON_FAULT,
)


@dataclass(frozen=True)
class Target:
    """Where and how tests run. The candidate and the baseline each have one."""

    environment: Environment
    level: Level  # HOST, EMULATE or GPU: the compile level runs its tests as the host level does
    arch: str | None  # of the imitated card. On a real one, FlashInfer finds it
    toolkit: Toolkit | None  # the CUDA toolkit, if there is one
    cache: Cache
    uv: Uv
    builder: Builder | None = None  # for kernel modules, above the host level
    cannot_build: Problem | None = None  # why a run on a GPU has no toolkit
    host_compilers: Path | None = None  # a folder with the gcc and g++ that nvcc accepts, if it refuses the usual ones
    library_folders: tuple[Path, ...] = ()  # where modules find their CUDA libraries, if torch does not load those
    triton_fault: str | None = None  # why Triton cannot compile its launcher
    emulator: Path | None = None  # the folder of the emulator's native library
    prebuilt: tuple[Path, ...] = ()  # the folders with upstream's kernel packages
    calls_file: Path | None = None  # where the agent is to note what each test calls
    compares_speed: bool = False
    hash_seed: str = _HASH_SEED
    forks: ForkClient = field(default_factory=ForkClient)  # starts pytest from the probe's imports, where it can

    def new_event_folder(self) -> EventFolder:
        """Return an empty event folder for one command. It is removed when the run ends."""
        return EventFolder(self.cache.scratch())

    def variables(self, events: EventFolder) -> dict[str, str]:
        """Return all the environment variables for a command that is to report into this folder."""
        env = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        env |= self._python_variables(env)
        env |= self._agent_variables(events)
        env |= self._kernel_variables()
        if self.library_folders:
            folders = [env.get("LD_LIBRARY_PATH"), *self.library_folders]
            env["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)
        # CUDA would number unlike cards by their speed, and the report numbers them as nvidia-smi does.
        env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        env.setdefault("PYTHONHASHSEED", self.hash_seed)
        return env

    def confirm_import(self, file: str | None, importer: str) -> None:
        """Raise unless this `__init__.py` is that of the FlashInfer under test. `importer` is for the message."""
        if file is None or Path(file).resolve() != self.environment.flashinfer_file:
            raise CannotTest(
                f"{importer} imported another FlashInfer, from {file or 'a folder with no __init__.py'}",
                "Take that copy off PYTHONPATH and out of the working folder, and start `python` from PATH.",
            )

    def _python_variables(self, inherited: dict[str, str]) -> dict[str, str]:
        """Return the variables that activate the environment, and make Python and pytest load the agent."""
        recipe = self.environment.recipe
        path = [str(self.environment.python.parent)]
        if self.host_compilers:  # CC would put a path into each module's flags, and no other machine could reuse it
            path.append(str(self.host_compilers))
        if recipe.layered:  # FlashInfer starts ninja from PATH, and the base may be where it is installed
            path.append(str(recipe.interpreter.scripts))
        path.append(inherited.get("PATH", os.defpath))
        # These become absolute, because some children run in another folder.
        python_path = [Path(entry).absolute() for entry in inherited.get("PYTHONPATH", "").split(":") if entry]
        env = {
            "PATH": ":".join(path),
            "VIRTUAL_ENV": str(self.environment.python.parents[1]),
            "PYTHONPATH": ":".join(map(str, [_STARTUP_FOLDER, *python_path])),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTEST_PLUGINS": ",".join(filter(None, [PYTEST_PLUGIN, inherited.get("PYTEST_PLUGINS")])),
        }
        if recipe.layered:  # not even bytecode may be written into the base
            env["PYTHONPYCACHEPREFIX"] = str(self.environment.bytecode)
        return env

    def _agent_variables(self, events: EventFolder) -> dict[str, str]:
        env = {
            EnvVar.STARTUP: str(_STARTUP_FOLDER / "sitecustomize.py"),
            EnvVar.EVENTS: str(events.path),
            EnvVar.UV: self.uv.program_for_tests,
            EnvVar.LEVEL: self.level.name,
            EnvVar.EXECUTION: _execution_at(self.level).value,
        }
        if self.builder:
            env[EnvVar.BUILDER] = self.builder.to_json()
        if self.calls_file:
            env[EnvVar.CALLS] = str(self.calls_file)
        if self.compares_speed:
            env[EnvVar.COMPARE_SPEED] = "1"
        if self.emulator:
            env[EnvVar.EMULATOR] = str(self.emulator)
        if self.triton_fault:
            env[EnvVar.TRITON_FAULT] = self.triton_fault
        if self.prebuilt:
            env[EnvVar.PREBUILT] = ":".join(map(str, self.prebuilt))
        return env

    def _kernel_variables(self) -> dict[str, str]:
        """Return the variables that tell FlashInfer, torch and Triton how to build and run kernels."""
        # FlashInfer keys its kernels by version alone, so a shared workspace could hold another wheel's.
        env = {"FLASHINFER_WORKSPACE_BASE": str(self.environment.workspace)}
        if self.toolkit:
            env["CUDA_HOME"] = str(self.toolkit.home)
        elif self.level.on_gpu or self.builder:
            # FlashInfer must not find a toolkit that was ruled out, and writes no recipe without a folder to name.
            env["CUDA_HOME"] = str(self.environment.folder / "no-toolkit")
        if self.builder:
            env["MAX_JOBS"] = str(self.builder.jobs)
        if self.level.emulates:
            env["TRITON_INTERPRET"] = "1"
            # The emulator cannot run norm's kernels in CuTe DSL, so any test of a whole layer would end at its norm.
            env["FLASHINFER_USE_CUDA_NORM"] = os.environ.get("FLASHINFER_USE_CUDA_NORM", "1")
        if self.arch and not self.level.on_gpu:
            env[EnvVar.ARCH] = self.arch
            env["FLASHINFER_CUDA_ARCH_LIST"] = self.arch
            # CuTe DSL asks the driver and not torch, and assumes a B200 if it finds no card.
            env["CUTE_DSL_ARCH"] = env["CUTE_EXPERIMENTAL_DSL_ARCH"] = cute_dsl_arch(self.arch)
            env["CUDA_VISIBLE_DEVICES"] = name_of_the_imitated_card(could_reach_a_real_one=could_reach_a_gpu())
            env["TORCHDYNAMO_DISABLE"] = "1"  # torch.compile would generate code for the imitated one
        return env


def name_of_the_imitated_card(*, could_reach_a_real_one: bool) -> str:
    """Return the value of CUDA_VISIBLE_DEVICES that shows the imitated card and no other.

    A process without the agent gets the machine's own driver, to which the UUID names no card. The number is used
    where it can be, since some engines accept nothing else.
    """
    if could_reach_a_real_one:
        return f"GPU-{card.UUID}"
    return "0"


def cute_dsl_arch(arch: str) -> str:
    """Return the target that CuTe DSL detects on a card of this architecture. It never picks a family, as in 12.0f."""
    major, minor = capability(arch)
    suffix = "a" if major >= 9 else ""
    return f"sm_{major}{minor}{suffix}"


def _execution_at(level: Level) -> Execution:
    if level.on_gpu:
        return Execution.NATIVE
    if level.emulates:
        return Execution.EMULATE
    return Execution.RECORD
