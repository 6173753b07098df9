"""Runs calls of FlashInfer's kernel modules: torch's tensors go in, and faults and limits come out as exceptions."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import torch

from .. import events, process_role, protocol
from ..build.builder import Builder
from ..build.recipe import ModuleRecipe
from ..fake_cuda import tensors
from ..needs_gpu import errors
from ..protocol import EnvVar
from ..settings import AT_START
from ..timing.stopwatch import stopwatch
from . import counts
from .addresses import TensorAddresses, to_dlpack
from .errors import EmulatorLimit, KernelFault
from .interface import slot_of
from .libraries import ModuleLoader
from .memory import DeviceMemory, is_device_address
from .native_build import NativeLibrary
from .runtime import CudaRuntime
from .stream import DeviceStream

# The state of the emulated device. A process has one, as it has one torch.
memory = DeviceMemory()
stream = DeviceStream()
addresses = TensorAddresses(memory, stream)
_lock = threading.RLock()  # the device does one thing at a time


def install() -> None:
    """Make `data_ptr` give device addresses, so that a table of pointers works in a kernel."""
    host_address_of_tensor = torch.Tensor.data_ptr
    host_address_of_storage = torch.UntypedStorage.data_ptr

    def address_of_tensor(tensor: torch.Tensor) -> Any:
        with stopwatch.paused:
            if tensors.is_on_device(tensor):
                return addresses.of_tensor(tensor)
        return host_address_of_tensor(tensor)

    def address_of_storage(storage: Any) -> Any:
        with stopwatch.paused:
            if tensors.is_device_storage(storage):
                return addresses.of_storage(storage)
        return host_address_of_storage(storage)

    torch.Tensor.data_ptr = address_of_tensor
    torch.UntypedStorage.data_ptr = address_of_storage


@contextlib.contextmanager
def on_device(arguments: object) -> Iterator[None]:
    """Hold the device while it works, and tell the CLI of a fault or a limit, so that no `except` can hide it.

    `arguments` holds the tensors of that work. After a limit, their values count as not computed.
    """
    with stopwatch.paused, _lock:
        try:
            yield
        except KernelFault as fault:
            limit = _limit_behind(fault)
            if limit:
                _report_limit(limit, arguments)
                raise limit from None
            # A trap ruins a GPU's context, so a test that expects one provokes it in a child.
            if not (fault.is_trap and process_role.is_child_of_a_test()):
                test = process_role.current_test()
                events.emit(protocol.KernelFaulted(kind="kernel-faulted", test=test, fault=f"KernelFault: {fault}"))
            raise
        except EmulatorLimit as limit:
            _report_limit(limit, arguments)
            raise


def refuse(what: str, arguments: object) -> NoReturn:
    """Report and raise the limit `what`, in place of a launch with these arguments."""
    with on_device(arguments):
        raise EmulatorLimit(what)


def load(spec: Any) -> LoadedModule:
    """Build the module that one of FlashInfer's JIT specs describes, or take it from the store, and load it."""
    import tvm_ffi

    with on_device(()):
        runtime = _runtime()
        loader = _loader()
        with runtime.raising():
            path = loader.open(ModuleRecipe.of(spec))
            return LoadedModule(tvm_ffi.load_module(path))


class LoadedModule:
    """A loaded module whose functions take the imitated device's tensors."""

    def __init__(self, loaded: Any) -> None:
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        with stopwatch.paused:
            return _wrapped(getattr(self._loaded, name))

    __getitem__ = __getattr__


def _wrapped(value: Any) -> Any:
    """Make a function or a module of tvm-ffi take the imitated device's tensors. Return other values as they are."""
    import tvm_ffi

    if isinstance(value, tvm_ffi.Module):
        return LoadedModule(value)
    if isinstance(value, tvm_ffi.Function):
        return functools.partial(_call, value)
    return value


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of a module. Of all that this takes, only FlashInfer's C++ counts towards a workload's time."""
    around_the_cpp = stopwatch.running if stopwatch.is_running else contextlib.nullcontext()
    with stopwatch.paused:
        return _call_converted(function, arguments, caller=sys._getframe(1), around_the_cpp=around_the_cpp)


def _call_converted(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    *,
    caller: FrameType,
    around_the_cpp: contextlib.AbstractContextManager[None],
) -> Any:
    """Call a function of a module, with the imitated device's tensors turned into CUDA tensors."""
    import tvm_ffi

    runtime = _runtime()
    # The caller's variables give the tensors their names in messages. Of several names, the first one wins.
    names_by_id = {id(value): name for name, value in reversed(caller.f_locals.items())}
    names_by_slot: dict[int, str | None] = {}

    def convert(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(convert, value))
        if not tensors.is_on_device(value):
            return value
        address = addresses.of_tensor(value, guards_neighbours=True)
        names_by_slot.setdefault(slot_of(address), names_by_id.get(id(value)))
        return tvm_ffi.from_dlpack(to_dlpack(value, address))

    with on_device(arguments), runtime.raising():
        runtime.name_of = lambda address: names_by_slot.get(slot_of(address))
        converted = convert(arguments)
        with around_the_cpp:
            result = function(*converted)
        return _wrapped(result)


@functools.cache
def _runtime() -> CudaRuntime:
    """Return the process's CUDA runtime, for which the first call loads the emulator's native library."""
    if EnvVar.EMULATOR not in AT_START:
        raise EmulatorLimit("loading a kernel module during FlashInfer's import")
    native = NativeLibrary(Path(AT_START[EnvVar.EMULATOR]))
    return CudaRuntime(native, memory, stream, on_launch=events.count_launch)


@functools.cache
def _loader() -> ModuleLoader:
    return ModuleLoader(Builder.from_environment(), _runtime())


def _limit_behind(fault: KernelFault) -> EmulatorLimit | None:
    """Return the limit of the emulator that may have caused a fault, if there is one.

    A host address in a kernel is a fault, with two exceptions. A real GPU can reach pinned memory. And a tensor that is
    made where the imitated device cannot mark it as its own gets a host address, though on a GPU it would not.
    """
    if fault.address is None or is_device_address(fault.address):
        return None
    if tensors.is_pinned_address(fault.address):
        return EmulatorLimit("a kernel's access to pinned host memory")
    if not tensors.new_tensors_get_marks():
        return EmulatorLimit("tensors that are made inside one of torch's own calls, such as a backward pass")
    return None


def _report_limit(limit: EmulatorLimit, arguments: object) -> None:
    tensors.mark_launch(arguments)  # what the kernel should have written is not there
    counts.add_uncounted_launch()
    errors.emulator_limits_reached += 1
    events.emit(protocol.LimitReached(kind="limit-reached", test=process_role.current_test(), limit=str(limit)))
