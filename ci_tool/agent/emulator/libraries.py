"""Builds a kernel module for the emulator, and loads it with the emulator's runtime in place of NVIDIA's.

torch has loaded the real CUDA runtime by then. So a module is opened through a small library that depends on a
stand-in first and on the module second, with RTLD_DEEPBIND, which makes the loader look there before anywhere else.
"""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .. import events
from ..build.builder import Builder
from ..build.recipe import ModuleRecipe, digest
from ..timing.stopwatch import stopwatch
from . import native_build, recipes
from .runtime import CudaRuntime

# The symbols that the emulator's runtime answers for: those of NVIDIA's libraries, and tvm-ffi's allocation of a
# tensor, which would reach torch's real CUDA allocator.
_REPLACED_SYMBOL = re.compile(
    r"(__)?cuda[A-Z]\w*|cu[A-Z]\w*|(cublas|cudnn|curand|nccl|nvrtc|nvshmem)\w*|TVMFFIEnvTensorAlloc"
)
_STAND_IN_SOURCE = native_build.SOURCES / "cudart.cpp"
_DEFINED_BY_THE_STAND_IN = "__cudaUnregisterFatBinary"  # in C++, since it is called after Python has ended
_Resolver = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


class ModuleLoader:
    """Builds and loads kernel modules, each once in a process."""

    def __init__(self, builder: Builder, runtime: CudaRuntime) -> None:
        self._builder = builder
        self._runtime = runtime
        self._opened: dict[str, ctypes.CDLL] = {}  # by the id of its recipe
        self._resolvers: list[object] = []  # kept alive, since the stand-ins hold their addresses

    def open(self, recipe: ModuleRecipe) -> str:
        """Load a module's main part, and return its path. Whoever opens that path next gets this very copy."""
        parts = recipes.split(recipe)

        def address_of(symbol: str) -> int:
            if _REPLACED_SYMBOL.fullmatch(symbol):
                return self._runtime.address_of(symbol)
            try:
                with stopwatch.paused:
                    return self._deferred_address(symbol, parts)
            except Exception as error:  # an exception cannot pass through the dynamic loader
                return self._runtime.address_that_raises(error)

        self._open(parts.main, address_of, has_deferred_parts=bool(parts.deferred))
        return parts.main.output

    def _deferred_address(self, symbol: str, parts: recipes.ModuleParts) -> int:
        """Build and load deferred parts, the likeliest first, until one defines a symbol, and return its address."""
        expected = recipes.part_defining(symbol)
        for label in sorted(parts.deferred, key=lambda label: label != expected):
            library = self._open(parts.deferred[label], self._runtime.address_of, has_deferred_parts=False)
            if hasattr(library, symbol):
                return int(ctypes.cast(library[symbol], ctypes.c_void_p).value or 0)
        raise RuntimeError(f"{parts.main.name} has an undefined reference to {symbol}")

    def _open(self, recipe: ModuleRecipe, address_of: Callable[[str], int], *, has_deferred_parts: bool) -> ctypes.CDLL:
        """Return one part of a module, loaded. `address_of` finds the functions that the stand-in defines for it."""
        if recipe.id not in self._opened:
            self._obtain(recipe)
            undefined = _undefined_symbols(recipe.output)
            replaced = filter(_REPLACED_SYMBOL.fullmatch, undefined)
            symbols = [name for name in replaced if name != _DEFINED_BY_THE_STAND_IN]
            if has_deferred_parts:
                symbols += [name for name in undefined if name.startswith(recipes.DEFERRED_SYMBOLS)]
            self._opened[recipe.id] = self._load(Path(recipe.output), symbols, address_of)
        return self._opened[recipe.id]

    def _obtain(self, recipe: ModuleRecipe) -> None:
        """Put a recipe's library in its place, from the store or by building it."""
        with events.building(recipe.name):
            # No stored library is given a trial, which would bypass the stand-in.
            [outcome] = self._builder.obtain([recipe])
        if outcome.how == "failed":
            raise RuntimeError(outcome.detail)

    def _load(self, library: Path, symbols: list[str], address_of: Callable[[str], int]) -> ctypes.CDLL:
        """Load a library so that its first call of each of `symbols` asks `address_of` where that function is."""
        files = _make_stand_in(library, symbols)
        resolver = _Resolver(lambda name: address_of(name.decode()))
        self._resolvers.append(resolver)
        hook = ctypes.c_void_p.in_dll(ctypes.CDLL(str(files.stand_in)), "address_of_function")
        hook.value = ctypes.cast(resolver, ctypes.c_void_p).value
        # ctypes would bind every function at once, and so build every deferred part.
        libc = ctypes.CDLL(None)
        libc.dlopen.restype = ctypes.c_void_p
        dlerror = libc.dlerror  # looking it up afterwards would clear the error
        dlerror.restype = ctypes.c_char_p
        handle = libc.dlopen(bytes(files.opener), os.RTLD_LAZY | os.RTLD_DEEPBIND)
        if not handle:
            raise RuntimeError(f"Failed to load dynamic shared library {library}: {dlerror().decode()}")
        return ctypes.CDLL(str(files.opener), handle=handle)


def _undefined_symbols(library: str) -> list[str]:
    command = ["nm", "--dynamic", "--undefined-only", "--portability", library]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # A line starts with the name, and perhaps a version, as in `memcpy@GLIBC_2.14 U`.
    return [line.split()[0].partition("@")[0] for line in listing.splitlines()]


class _StandInFiles(NamedTuple):
    """The two small libraries through which a module is loaded."""

    stand_in: Path  # defines the symbols that the module needs from the emulator
    opener: Path  # has no code, and depends on the stand-in first and on the module second


def _make_stand_in(library: Path, symbols: list[str]) -> _StandInFiles:
    """Build the stand-in that defines these symbols, and its opener, unless they already lie beside the module."""
    key = digest([symbols, _STAND_IN_SOURCE.read_text(), str(library)])
    stand_in = library.with_name(f"cudart-{key}.so")
    opener = library.with_name(f"opener-{key}.so")
    if not opener.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            listing = Path(scratch, "symbols.h")
            output = Path(scratch, "output.so")
            listing.write_text("".join(f"SYMBOL({name})\n" for name in symbols))
            flags = ["-shared", "-fPIC", "-nostdlib", "-o", str(output)]
            native_build.run_compiler([*flags, f'-DSYMBOLS="{listing}"', str(_STAND_IN_SOURCE)])
            output.replace(stand_in)
            native_build.run_compiler([*flags, "-Wl,--no-as-needed", str(stand_in), str(library)])
            output.replace(opener)
    return _StandInFiles(stand_in, opener)
