"""Loads PTX and launches its kernels."""

from __future__ import annotations

import ctypes
import functools
import math
import re
import subprocess
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import counts
from .errors import EmulatorLimit, KernelFault
from .interface import (
    CELL_SIZE,
    LOCAL_SLOT,
    PARAMETER_SLOT,
    SHARED_SLOT,
    Launch,
    LaunchOutcome,
    LaunchStatus,
    slot_of,
    start_of,
)
from .memory import DeviceMemory, MemoryAccess
from .native_build import NativeLibrary
from .opcodes.row import bits_of
from .ptx.layout import size_of
from .ptx.lower import LoweredKernel, lower
from .ptx.operands import OperandMismatch, literal_bits
from .ptx.parse import parse_module
from .ptx.syntax import Declaration, FunctionDefinition

MOST_THREADS = 1024  # in a block
_GRID_WORKSPACE_SIZE = 8  # CUDA's `grid_workspace`, whose second word counts the blocks that are at `grid.sync()`

# How the messages word each status.
_ADDRESS_FAULTS = {LaunchStatus.OUT_OF_BOUNDS: "illegal memory access", LaunchStatus.MISALIGNED: "misaligned address"}
_OTHER_FAULTS = {
    LaunchStatus.TRAPPED: "device-side assert triggered",
    LaunchStatus.DEADLOCK: "deadlock",
    LaunchStatus.ENDLESS_LOOP: "deadlock (an endless loop)",
}
_LIMITS = {
    LaunchStatus.WAITS_FOR_ANOTHER_BLOCK: "waiting for another block",
    LaunchStatus.SPLIT_COLLECTIVE: "a shuffle or vote whose threads meet at different instructions",
}

TensorNamer = Callable[[int], str | None]
"""Gives the name by which the caller knows the tensor at a device address."""


class LaunchShape(NamedTuple):
    """What stands between <<< and >>> in a launch."""

    grid: tuple[int, int, int]  # blocks along x, y and z
    block: tuple[int, int, int]  # threads along x, y and z
    dynamic_shared: int = 0  # bytes of shared memory beyond those that the kernel declares
    is_cooperative: bool = False  # then it has a barrier for the whole grid
    is_resident: bool = False  # the card holds all of its blocks at once, so they may wait for each other


class PtxModule:
    """The device code of one source file, with its global variables."""

    def __init__(self, text: str, native: NativeLibrary, memory: DeviceMemory) -> None:
        self.native = native
        self.memory = memory
        self.parsed = parse_module(text)
        self._addresses: dict[Declaration, int] = {}
        self._buffers: list[object] = []  # keeps the variables' bytes alive

    def kernel(self, name: str) -> PtxKernel:
        """Return the kernel with this mangled name."""
        return PtxKernel(self, self.parsed.functions[name])

    def address_of(self, variable: Declaration) -> int:
        """Return the device address of a global or constant variable, which is allocated when it is first used."""
        if variable not in self._addresses:
            buffer = ctypes.create_string_buffer(_initial_bytes(variable), size_of(variable))
            label = f"the variable {variable.name}"
            self._addresses[variable] = self.memory.add(label, ctypes.addressof(buffer), len(buffer))
            self._buffers.append(buffer)
        return self._addresses[variable]


class PtxKernel:
    """One kernel of a module, which can be launched any number of times."""

    def __init__(self, module: PtxModule, function: FunctionDefinition) -> None:
        self._module = module
        self._function = function

    @functools.cached_property
    def program(self) -> LoweredKernel:
        """Its instructions, ready to run. They are made on first use, since most kernels of a module never run."""
        module = self._module
        return lower(module.parsed, self._function, handlers=module.native.handlers, address_of=module.address_of)

    @functools.cached_property
    def name(self) -> str:
        """Its C++ name without the template's arguments, which run to hundreds of characters."""
        command = ["c++filt", "--no-params", self._function.name]
        demangled = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return re.split(r"[<\n]", demangled)[0] or self._function.name

    @property
    def most_threads(self) -> int:
        """How many threads its launch bounds allow in a block."""
        return math.prod(self._function.directives.get("maxntid", (MOST_THREADS,)))

    def accepts(self, block: tuple[int, int, int]) -> bool:
        """Return whether its launch bounds allow a block of this shape."""
        required = self._function.directives.get("reqntid")
        if required:  # the axes that it leaves out are 1
            return (*required, 1, 1)[:3] == block
        return math.prod(block) <= self.most_threads

    def launch(self, shape: LaunchShape, arguments: Sequence[bytes], name_of: TensorNamer = lambda _: None) -> None:
        """Run the kernel to its end, with the bytes of each argument. Raises KernelFault or EmulatorLimit."""
        program = self.program
        memory = self._module.memory
        packed = _pack_arguments(program.parameters, arguments)
        label = "the kernel's parameters"
        memory.place(start_of(PARAMETER_SLOT), label, host=ctypes.addressof(packed), size=len(packed))
        launch = Launch(
            code=program.code,
            allocations=memory.allocations,
            constants=program.constants,
            constant_cells=len(program.constants) // CELL_SIZE,
            cells=program.cells,
            shared_size=self._shared_size(shape),
            local_size=program.local_size,
            grid=shape.grid,
            block=shape.block,
            is_resident=shape.is_resident,
        )
        outcome = LaunchOutcome()
        workspace = ctypes.create_string_buffer(_GRID_WORKSPACE_SIZE)
        if shape.is_cooperative:
            launch.grid_workspace = memory.add("the grid's barrier", ctypes.addressof(workspace), len(workspace))
        try:
            self._module.native.run_launch(launch, outcome)
        finally:
            if shape.is_cooperative:
                memory.remove(launch.grid_workspace)
        if outcome.status != LaunchStatus.FINISHED:
            raise self._error(outcome, shape, name_of)
        counts.add_launch(instructions=outcome.instructions, global_bytes=outcome.global_bytes)

    def _shared_size(self, shape: LaunchShape) -> int:
        if shape.dynamic_shared:
            return self.program.dynamic_shared_start + shape.dynamic_shared
        return self.program.static_shared_size

    def _error(self, outcome: LaunchOutcome, shape: LaunchShape, name_of: TensorNamer) -> KernelFault | EmulatorLimit:
        """Return the exception for a launch that did not finish."""
        status = LaunchStatus(outcome.status)
        text = " ".join(self.program.texts[outcome.instruction].split())
        where = f"block {tuple(outcome.block)}, thread {outcome.thread}, at `{text}`"
        if status in _ADDRESS_FAULTS:
            access = MemoryAccess(outcome.address, outcome.access_size, bool(outcome.is_write))
            place = self._describe(access, shape, name_of)
            return KernelFault(f"{_ADDRESS_FAULTS[status]} in kernel {self.name}: {place}; {where}", access.address)
        if status in _OTHER_FAULTS:
            message = f"{_OTHER_FAULTS[status]} in kernel {self.name}: {where}"
            return KernelFault(message, is_trap=status == LaunchStatus.TRAPPED)
        missing = _LIMITS.get(status) or self.program.limits.get(outcome.instruction, f"`{text}` with these values")
        return EmulatorLimit(f"{missing}, in kernel {self.name}")

    def _describe(self, access: MemoryAccess, shape: LaunchShape, name_of: TensorNamer) -> str:
        """Say where a bad access lies: in shared memory, in local memory, or in or near which allocation."""
        slot = slot_of(access.address)
        where = f"{access} at offset {access.address - start_of(slot)}"
        if slot == SHARED_SLOT:
            return f"{where} of shared memory, which has {self._shared_size(shape)} bytes"
        if slot == LOCAL_SLOT:
            return f"{where} of local memory, which has {self.program.local_size} bytes"
        return self._module.memory.describe(access, name_of(access.address))


def _pack_arguments(parameters: list[range], arguments: Sequence[bytes]) -> ctypes.Array[ctypes.c_char]:
    """Return a buffer that holds each argument at the bytes of its parameter."""
    packed = ctypes.create_string_buffer(parameters[-1].stop if parameters else 0)
    for parameter, argument in zip(parameters, arguments, strict=True):
        memoryview(packed).cast("B")[parameter.start : parameter.stop] = argument
    return packed


def _initial_bytes(variable: Declaration) -> bytes:
    """Return the bytes of a variable's initial values, which may be fewer than the variable has."""
    if variable.is_extern:
        raise EmulatorLimit(f"the variable {variable.name} of another source file")
    bits = bits_of(variable.type)
    try:
        values = [literal_bits(variable.type, value) % (1 << bits) for value in variable.initial]
    except OperandMismatch:
        raise EmulatorLimit(f"the initial value of {variable.name}") from None
    return b"".join(value.to_bytes(bits // 8, "little") for value in values)
