"""Placeholders for the files that FlashInfer downloads, so that the host level needs no network.

To describe a trtllm-gen module, FlashInfer fetches checksums and headers, and links them into its build folder. Only a
compiler would read them. The placeholders live in the memory of the suite's process alone. No file or link is made,
so neither a later build nor a user's test can meet one.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NoReturn

import pytest

from . import agent


def _placeholder(name: str, *_: object, **__: object) -> bytes:
    """Stand in for a header or a list of checksums. Nothing can stand in for a kernel, or for an index of kernels."""
    if not name.endswith((".h", ".cuh", "/checksums.txt")):
        _skip_download(name)
    return b"placeholder"


def _skip_download(source: str, *_: object, **__: object) -> NoReturn:
    pytest.skip(f"the call needs {PurePath(source).name}, and the host level downloads nothing")


def _any_checksum(*_: object, **__: object) -> str:
    return "0" * 64


def _do_nothing(*_: object, **__: object) -> None:
    """Stand in for a function that stores a header, or checks a stored one."""


# By module of FlashInfer. No release has all of these.
_REPLACEMENTS: dict[str, dict[str, Callable[..., Any]]] = {
    "flashinfer.jit.cubin_loader": {
        "get_artifact": _placeholder,
        "get_cubin": _placeholder,
        "download_file": _skip_download,
        "get_meta_hash": _any_checksum,
        "download_trtllm_headers": _do_nothing,
        "ensure_symlink": _do_nothing,
        "verify_symlinked_headers": _do_nothing,
    },
    "flashinfer.jit.trtllm_gen_metainfo": {"write_filtered_metainfo": _do_nothing},
}


@pytest.fixture(scope="session", autouse=True)
def placeholders_for_downloads() -> None:
    """Replace FlashInfer's downloads, unless modules are built.

    This is never undone, since FlashInfer keeps the modules that it has loaded for as long as the process lives.
    """
    if agent.builds_modules():
        return
    importlib.import_module("flashinfer")
    for module_name, replacements in _REPLACEMENTS.items():
        defined = getattr(sys.modules.get(module_name), "__dict__", {})
        for name in replacements.keys() & defined.keys():
            _replace_everywhere(name, defined[name], replacements[name])


def _replace_everywhere(name: str, original: object, replacement: object) -> None:
    """Replace a function in its own module, and in each module of FlashInfer that has imported it."""
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] == "flashinfer" and vars(module).get(name) is original:
            setattr(module, name, replacement)
