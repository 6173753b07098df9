"""Runs Triton kernels through Triton's own interpreter, on the emulated device's memory."""

from __future__ import annotations

import functools
import inspect
import traceback
from types import ModuleType
from typing import Any, NoReturn

import numpy
import torch

from .. import events
from ..fake_cuda import tensors
from ..needs_gpu.errors import chain
from ..timing.stopwatch import stopwatch
from . import counts, executor, triton_floats
from .errors import EmulatorLimit, KernelFault
from .interface import SLOT_SIZE
from .memory import MemoryAccess, is_device_address


def install(interpreter: Any) -> None:
    """Make `triton.runtime.interpreter` launch kernels on the emulated device, with every access checked."""
    memory = _CheckedMemory(interpreter._interpreter)
    interpreter._interpreter = memory
    # These two would copy the tensors to the host and back.
    interpreter.GridExecutor._init_args_hst = lambda _, args, kwargs: (args, kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda *_: None
    triton_floats.install(interpreter)
    original_call = interpreter.GridExecutor.__call__

    def call(grid_executor: Any, *args: Any, **kwargs: Any) -> _NotCompiled:
        name = f"{grid_executor.fn.__module__}.{grid_executor.fn.__name__}"
        # In a graph it runs later, with the grid and the pointers that it has now.
        grid_executor.grid = _grid_of(grid_executor, args, kwargs)
        pointers = [_as_pointer(argument) for argument in args]
        named_pointers = {key: _as_pointer(argument) for key, argument in kwargs.items()}

        def run() -> None:
            memory.kernel = name
            counts.add_uncounted_launch()
            try:
                original_call(grid_executor, *pointers, **named_pointers)
            except interpreter.InterpreterError as error:
                raise _cause_of(error, name) from None
            if name.startswith("flashinfer."):
                events.count_launch()

        with executor.on_device((args, kwargs)):
            executor.stream.submit(run)
        return _NotCompiled()

    interpreter.GridExecutor.__call__ = call
    _leave_out_of_times(interpreter.InterpretedFunction)


def _leave_out_of_times(kernel_class: Any) -> None:
    """Stop the stopwatch for all of a launch, which begins with the interpreter's own preparations."""
    original = kernel_class.run

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        with stopwatch.paused:
            return original(*args, **kwargs)

    kernel_class.run = run


def take_first_configuration(autotuner: Any) -> None:
    """Make `triton.runtime.autotuner` find all configurations equally fast, since only a GPU could time them."""
    autotuner.Autotuner._bench = lambda *_, **__: [0.0, 0.0, 0.0]


def refuse_libdevice(libdevice: ModuleType) -> None:
    """Make each function of `triton.language.extra.libdevice` a limit, since it returns None in the interpreter."""
    for name, _ in inspect.getmembers(libdevice, inspect.isfunction):
        setattr(libdevice, name, functools.partial(_refuse, f"libdevice.{name}"))


class _NotCompiled:
    """What a launch returns in place of the compiled kernel."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        executor.refuse(f"`{name}` of a compiled Triton kernel", ())


def _grid_of(grid_executor: Any, args: Any, kwargs: dict[str, Any]) -> tuple[int, ...]:
    """Return the grid of a launch, which may have been given as a function of the kernel's arguments."""
    if not callable(grid_executor.grid):
        return tuple(grid_executor.grid)
    signature = inspect.signature(grid_executor.fn)
    bound = signature.bind(*args, **{key: value for key, value in kwargs.items() if key in signature.parameters})
    bound.apply_defaults()
    return tuple(grid_executor.grid(bound.arguments))


def _as_pointer(argument: Any) -> Any:
    """Return what a kernel gets for an argument.

    A device tensor becomes an alias through whose address the rest of its storage cannot be written.
    """
    if not isinstance(argument, torch.Tensor):
        return argument
    with torch._C.DisableTorchFunction():
        if not tensors.is_on_device(argument):
            if _is_out_of_reach(argument):  # this is Triton's own error on a GPU
                raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
            return argument
        alias = argument.detach()
    address = executor.addresses.of_tensor(argument, guards_neighbours=True)
    alias.data_ptr = lambda: address
    return alias


def _is_out_of_reach(host_tensor: torch.Tensor) -> bool:
    """Return whether a GPU surely could not read a tensor that the imitated device has not marked as its own."""
    if not host_tensor.numel():
        return False
    if not tensors.new_tensors_get_marks():  # on a real GPU, it might have been made on the device
        return False
    return not tensors.is_pinned_address(host_tensor.data_ptr())


def _refuse(what: str, *_: object, **__: object) -> None:
    raise NotImplementedError(what)


def _cause_of(error: Exception, kernel: str) -> BaseException:
    """Return the fault or the limit that the interpreter has wrapped in `error`, or else `error` itself."""
    for cause in chain(error):
        if isinstance(cause, KernelFault):
            return cause
        if isinstance(cause, NotImplementedError):
            return EmulatorLimit(f"the Triton kernel {kernel} ({cause})")
        # The interpreter has not adapted this built-in function, so the function takes itself to be outside a kernel.
        if isinstance(cause, ValueError) and "Did you forget to add @triton.jit" in str(cause):
            *_, (frame, _) = traceback.walk_tb(cause.__traceback__)
            function = getattr(frame.f_locals.get("fn"), "__name__", "a built-in function")
            return EmulatorLimit(f"the Triton kernel {kernel} ({function})")
    return error


class _CheckedMemory:
    """Wraps the interpreter's native module, to check device addresses and turn them into the host's."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self.kernel = ""  # the name of the one that runs, for messages

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def load(self, pointers: Any, mask: Any, other: Any, dtype: Any) -> Any:
        size = numpy.dtype(dtype).itemsize
        return self._native.load(self._on_host(pointers, mask, size, is_write=False), mask, other, dtype)

    def store(self, pointers: Any, values: Any, mask: Any) -> Any:
        return self._native.store(self._on_host(pointers, mask, values.itemsize, is_write=True), values, mask)

    def atomic_cas(self, pointers: Any, expected: Any, values: Any, order: Any) -> Any:
        on_host = self._on_host(pointers, mask=True, size=values.itemsize, is_write=True)
        return self._native.atomic_cas(on_host, expected, values, order)

    def atomic_rmw(self, operation: Any, pointers: Any, values: Any, mask: Any, order: Any) -> Any:
        on_host = self._on_host(pointers, mask, values.itemsize, is_write=True)
        return self._native.atomic_rmw(operation, on_host, values, mask, order)

    def _on_host(self, pointers: Any, mask: Any, size: int, *, is_write: bool) -> Any:
        """Return an array of pointers in which those that the mask selects are checked, and are the host's."""
        addresses = numpy.array(pointers, dtype=numpy.uint64)
        is_used = numpy.broadcast_to(mask, addresses.shape).astype(bool)
        slots = addresses // numpy.uint64(SLOT_SIZE)
        for slot in numpy.unique(slots[is_used]):
            is_in_slot = is_used & (slots == slot)
            addresses[is_in_slot] = self._translate(addresses[is_in_slot], size, is_write=is_write)
        return addresses

    def _translate(self, addresses: Any, size: int, *, is_write: bool) -> Any:
        """Return the host's addresses for accesses of `size` bytes within one slot. Raises KernelFault."""
        accessor = f"Triton kernel {self.kernel}"
        memory = executor.memory
        lowest = MemoryAccess(int(addresses.min()), size, is_write)
        highest = MemoryAccess(int(addresses.max()), size, is_write)
        if not is_device_address(lowest.address):
            raise KernelFault(f"illegal memory access in {accessor}: {memory.describe(lowest)}", lowest.address)
        misaligned = addresses[addresses % numpy.uint64(size) != 0]
        if misaligned.size:
            access = MemoryAccess(int(misaligned[0]), size, is_write)
            raise KernelFault(f"misaligned address in {accessor}: {memory.describe(access)}")
        # If the lowest and the highest are in bounds, so are all the others.
        host_start = memory.host_address(lowest, accessor)
        memory.host_address(highest, accessor)
        return addresses - numpy.uint64(lowest.address) + numpy.uint64(host_start)
