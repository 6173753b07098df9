"""The functions of the CUDA runtime that FlashInfer's C++ calls. Any other is a limit when it is called.

An exception cannot pass through C++. It is kept, the function returns an error, and `raising` raises it afterwards.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..timing.stopwatch import stopwatch
from . import card, cuda_types
from .cuda_types import CudaError, Dim3, FunctionAttributes, LaunchConfig
from .errors import EmulatorLimit
from .kernel import LaunchShape, PtxKernel, PtxModule, TensorNamer
from .memory import DeviceMemory, MemoryAccess, is_device_address
from .native_build import NativeLibrary
from .ptx import fatbin
from .stream import DeviceStream


class _ReturnedError(Exception):
    """Makes a C function return this error, as the real runtime would."""

    def __init__(self, error: CudaError) -> None:
        self.error = error


@dataclass
class _RegisteredKernel:
    """A kernel as the host knows it. Its PTX is read when it is first needed."""

    module: Callable[[], PtxModule]  # parses the module on its first call
    name: str  # mangled
    allowed_dynamic_shared: int | None = None  # the bytes that cudaFuncSetAttribute has asked for

    @functools.cached_property
    def kernel(self) -> PtxKernel:
        return self.module().kernel(self.name)

    @property
    def most_dynamic_shared(self) -> int:
        """How many bytes of dynamic shared memory a launch may ask for."""
        if self.allowed_dynamic_shared is not None:
            return self.allowed_dynamic_shared
        return card.USUAL_SHARED_MEMORY - self.kernel.program.static_shared_size


class _Implementation(NamedTuple):
    """How one C function is provided."""

    method: Callable[..., Any]  # of CudaRuntime
    prototype: Any  # the function's type in ctypes


_IMPLEMENTATIONS: dict[str, _Implementation] = {}  # by the C function's name


def _implements(names: str, *arguments: Any, returns: Any = c_int) -> Callable[[Any], Any]:
    """Register a method as the C functions in `names`, which blanks separate.

    `arguments` are the types of their first parameters, and any further ones are ignored. A method that returns None
    has succeeded.
    """

    def register(method: Callable[..., Any]) -> Callable[..., Any]:
        for name in names.split():
            _IMPLEMENTATIONS[name] = _Implementation(method, ctypes.CFUNCTYPE(returns, *arguments))
        return method

    return register


class CudaRuntime:
    """Stands in for NVIDIA's runtime. Each method under `_implements` is one or more of its C functions."""

    def __init__(
        self, native: NativeLibrary, memory: DeviceMemory, stream: DeviceStream, *, on_launch: Callable[[], None]
    ) -> None:
        self._native = native
        self._memory = memory
        self._stream = stream
        self._on_launch = on_launch  # called after each kernel that has run to its end
        self.name_of: TensorNamer = lambda _: None  # for the tensors of the current call
        self._modules: dict[int, Callable[[], PtxModule]] = {}  # by the address of the fat binary
        self._functions: dict[int, _RegisteredKernel] = {}  # by the address of the host's stub
        self._pushed: list[tuple[Dim3, Dim3, int]] = []  # what stood in <<< >>>, until the stub takes it
        self._last_error = CudaError.cudaSuccess
        self._exception: BaseException | None = None  # the first one in the current call
        self._callbacks: list[object] = []  # kept alive, since C++ holds their addresses

    def address_of(self, name: str) -> int:
        """Return the address of the C function of this name. One that is not implemented raises a limit if called."""
        if name not in _IMPLEMENTATIONS:
            return self.address_that_raises(EmulatorLimit(f"the runtime call {name}"))
        implementation = _IMPLEMENTATIONS[name]
        return self._callback(implementation.prototype, functools.partial(implementation.method, self))

    def address_that_raises(self, error: Exception) -> int:
        """Return the address of a C function that fails with this exception when it is called."""

        def fail() -> None:
            raise error

        return self._callback(ctypes.CFUNCTYPE(c_int), fail)

    @contextlib.contextmanager
    def raising(self) -> Iterator[None]:
        """Enclose a call into C++, and afterwards raise the first exception that a runtime function met in it.

        That exception replaces whatever C++ made of the error code that it got.
        """
        try:
            yield
        finally:
            exception = self._exception
            self._exception = None
            if exception:
                raise exception from None

    def _callback(self, prototype: Any, function: Callable[..., Any]) -> int:
        """Return the address of a C function that calls `function`, and turns its exceptions into error codes."""

        def call(*arguments: Any) -> Any:
            try:
                with stopwatch.paused:
                    return function(*arguments) or 0
            except _ReturnedError as returned:
                self._last_error = returned.error
                return returned.error
            except BaseException as exception:  # an interrupt too
                self._exception = self._exception or exception
                return CudaError.cudaErrorUnknown

        callback = prototype(call)
        self._callbacks.append(callback)
        return int(ctypes.cast(callback, c_void_p).value or 0)

    # What nvcc's generated code calls. For each kernel it has a host function, the stub, whose address names it.

    @_implements("__cudaRegisterFatBinary", POINTER(c_void_p), returns=c_void_p)
    def _register_fat_binary(self, wrapper: Any) -> int:
        address: int = wrapper[1]  # after its magic number and version

        def load() -> PtxModule:
            size = fatbin.size_of(ctypes.string_at(address, fatbin.HEADER.size))
            return PtxModule(fatbin.ptx_in(ctypes.string_at(address, size)), self._native, self._memory)

        self._modules[address] = functools.cache(load)
        return address

    @_implements("__cudaRegisterFunction", c_void_p, c_void_p, c_void_p, c_char_p)
    def _register_function(self, module: int, stub: int, _: int, name: bytes) -> None:
        self._functions[stub] = _RegisteredKernel(self._modules[module], name.decode())

    @_implements("__cudaRegisterFatBinaryEnd __cudaRegisterVar __cudaInitModule")
    def _ignore(self) -> None:
        """Do nothing. The host needs a variable's registration only for calls that are limits."""

    @_implements("__cudaPushCallConfiguration", Dim3, Dim3, c_size_t)
    def _push_configuration(self, grid: Dim3, block: Dim3, dynamic_shared: int) -> None:
        self._pushed.append((grid, block, dynamic_shared))

    @_implements("__cudaPopCallConfiguration", POINTER(Dim3), POINTER(Dim3), POINTER(c_size_t), POINTER(c_void_p))
    def _pop_configuration(self, grid: Any, block: Any, dynamic_shared: Any, stream: Any) -> None:
        grid[0], block[0], dynamic_shared[0] = self._pushed.pop()
        stream[0] = None

    @_implements("__cudaGetKernel", POINTER(c_void_p), c_void_p)
    def _get_kernel(self, handle: Any, stub: int) -> None:
        handle[0] = stub

    # Kernels.

    @_implements("cudaLaunchKernel __cudaLaunchKernel", c_void_p, Dim3, Dim3, POINTER(c_void_p), c_size_t)
    def _launch(self, stub: int, grid: Dim3, block: Dim3, pointers: Any, dynamic_shared: int) -> None:
        self._submit_kernel(stub, LaunchShape(grid.sizes, block.sizes, dynamic_shared), pointers)

    @_implements("cudaLaunchCooperativeKernel", c_void_p, Dim3, Dim3, POINTER(c_void_p), c_size_t)
    def _launch_cooperative(self, stub: int, grid: Dim3, block: Dim3, pointers: Any, dynamic_shared: int) -> None:
        self._submit_kernel(stub, LaunchShape(grid.sizes, block.sizes, dynamic_shared, is_cooperative=True), pointers)

    def _submit_kernel(self, stub: int, shape: LaunchShape, pointers: Any) -> None:
        if self._exception:  # as on a GPU, nothing runs after a fault
            return
        function = self._function(stub)
        kernel = function.kernel
        if not card.can_launch(shape):
            raise _ReturnedError(CudaError.cudaErrorInvalidConfiguration)
        if not kernel.accepts(shape.block) or shape.dynamic_shared > function.most_dynamic_shared:
            raise _ReturnedError(CudaError.cudaErrorInvalidValue)
        shape = shape._replace(is_resident=card.holds_at_once(shape, kernel.program.static_shared_size))
        if shape.is_cooperative and not shape.is_resident:
            # A card would refuse it, unless the kernel needs fewer registers than are assumed here.
            raise EmulatorLimit(f"a cooperative launch whose blocks may not all fit the card, in kernel {kernel.name}")
        # The arguments are copied now, since a graph runs the kernel after C++ has dropped them.
        sizes_of_arguments = map(len, kernel.program.parameters)
        arguments = [ctypes.string_at(pointers[index], size) for index, size in enumerate(sizes_of_arguments)]
        name_of = self.name_of

        def run() -> None:
            kernel.launch(shape, arguments, name_of)
            self._on_launch()

        self._stream.submit(run)

    @_implements("cudaLaunchKernelExC", POINTER(LaunchConfig), c_void_p, POINTER(c_void_p))
    def _launch_with_attributes(self, configs: Any, stub: int, pointers: Any) -> None:
        config = configs[0]
        for attribute in config.attributes[: config.attribute_count]:
            if attribute.id not in cuda_types.TIMING_ATTRIBUTES:
                raise EmulatorLimit(f"the launch attribute {attribute.id} of cudaLaunchKernelEx")
        self._launch(stub, config.grid, config.block, pointers=pointers, dynamic_shared=config.dynamic_shared)

    @_implements("cudaFuncSetAttribute", c_void_p, c_int, c_int)
    def _set_attribute(self, stub: int, attribute: int, value: int) -> None:
        function = self._function(stub)
        if attribute == cuda_types.PREFERRED_CARVEOUT:
            return
        if attribute != cuda_types.MAX_DYNAMIC_SHARED_MEMORY:
            raise EmulatorLimit(f"the attribute {attribute} of cudaFuncSetAttribute")
        if not 0 <= value <= card.MOST_SHARED_MEMORY - function.kernel.program.static_shared_size:
            raise _ReturnedError(CudaError.cudaErrorInvalidValue)
        function.allowed_dynamic_shared = value

    @_implements("cudaFuncGetAttributes", POINTER(FunctionAttributes), c_void_p)
    def _get_attributes(self, attributes: Any, stub: int) -> None:
        function = self._function(stub)
        attributes[0] = FunctionAttributes(
            shared=function.kernel.program.static_shared_size,
            local=function.kernel.program.local_size,
            most_threads=function.kernel.most_threads,
            registers=card.ASSUMED_REGISTERS,
            ptx=80,
            binary=80,
            dynamic_shared=function.most_dynamic_shared,
        )

    @_implements(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        *(POINTER(c_int), c_void_p, c_int, c_size_t),
    )
    def _occupancy(self, blocks: Any, stub: int, threads: int, dynamic_shared: int) -> None:
        if threads <= 0:
            raise _ReturnedError(CudaError.cudaErrorInvalidValue)
        static_shared = self._function(stub).kernel.program.static_shared_size
        blocks[0] = card.blocks_per_processor(threads, static_shared + dynamic_shared)

    def _function(self, stub: int) -> _RegisteredKernel:
        if stub not in self._functions:
            raise _ReturnedError(CudaError.cudaErrorInvalidDeviceFunction)
        return self._functions[stub]

    # Memory and streams.

    @_implements("cudaMemcpyAsync", c_size_t, c_size_t, c_size_t)
    def _copy(self, target: int, source: int, size: int) -> None:
        if self._stream.capture and not (is_device_address(target) and is_device_address(source)):
            raise EmulatorLimit("a copy to or from the host in a CUDA graph")

        def copy() -> None:
            host_target = self._memory.host_address(MemoryAccess(target, size, is_write=True), "cudaMemcpy")
            host_source = self._memory.host_address(MemoryAccess(source, size, is_write=False), "cudaMemcpy")
            ctypes.memmove(host_target, host_source, size)

        self._submit_transfer(copy, size, [target, source])

    @_implements("cudaMemsetAsync", c_size_t, c_int, c_size_t)
    def _fill(self, target: int, byte: int, size: int) -> None:
        def fill() -> None:
            host_target = self._memory.host_address(MemoryAccess(target, size, is_write=True), "cudaMemset")
            ctypes.memset(host_target, byte, size)

        self._submit_transfer(fill, size, [target])

    def _submit_transfer(self, transfer: Callable[[], None], size: int, addresses: list[int]) -> None:
        if not size:
            return
        if not all(addresses):
            raise _ReturnedError(CudaError.cudaErrorInvalidValue)
        self._stream.submit(transfer)

    @_implements("cudaMemcpy", c_size_t, c_size_t, c_size_t)
    def _copy_and_wait(self, target: int, source: int, size: int) -> None:
        self._synchronize()
        self._copy(target, source, size)

    @_implements("cudaMemset", c_size_t, c_int, c_size_t)
    def _fill_and_wait(self, target: int, byte: int, size: int) -> None:
        self._synchronize()
        self._fill(target, byte, size)

    @_implements("cudaStreamSynchronize cudaDeviceSynchronize")
    def _synchronize(self) -> None:
        """Refuse to wait during a capture. At any other time, all work is done already."""
        if self._stream.capture:
            raise _ReturnedError(CudaError.cudaErrorStreamCaptureUnsupported)

    @_implements("cudaStreamIsCapturing", c_void_p, POINTER(c_int))
    def _is_capturing(self, _stream: int, status: Any) -> None:
        status[0] = self._stream.capture is not None

    # The device, and errors.

    @_implements("cudaGetDevice", POINTER(c_int))
    def _get_device(self, device: Any) -> None:
        device[0] = 0

    @_implements("cudaGetDeviceCount", POINTER(c_int))
    def _count_devices(self, count: Any) -> None:
        count[0] = 1

    @_implements("cudaSetDevice", c_int)
    def _check_device(self, device: int) -> None:
        if device != 0:
            raise _ReturnedError(CudaError.cudaErrorInvalidDevice)

    @_implements("cudaDeviceGetAttribute", POINTER(c_int), c_int, c_int)
    def _get_device_attribute(self, value: Any, attribute: int, device: int) -> None:
        self._check_device(device)
        if attribute not in card.ATTRIBUTES:
            raise EmulatorLimit(f"the attribute {attribute} of cudaDeviceGetAttribute")
        value[0] = card.ATTRIBUTES[attribute]

    @_implements("cudaPeekAtLastError")
    def _peek_at_error(self) -> CudaError:
        return self._last_error

    @_implements("cudaGetLastError")
    def _take_error(self) -> CudaError:
        error = self._last_error
        self._last_error = CudaError.cudaSuccess
        return error

    @_implements("cudaGetErrorString", c_int, returns=c_void_p)
    def _error_message(self, code: int) -> int:
        return _permanent_string(cuda_types.error_message(code))

    @_implements("cudaGetErrorName", c_int, returns=c_void_p)
    def _error_name(self, code: int) -> int:
        return _permanent_string(cuda_types.error_name(code))


_STRINGS: dict[bytes, ctypes.Array[ctypes.c_char]] = {}


def _permanent_string(text: bytes) -> int:
    """Return the address of a C string that is never freed."""
    return ctypes.addressof(_STRINGS.setdefault(text, ctypes.create_string_buffer(text)))
