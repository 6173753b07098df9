"""Decides what has to be installed for some tests. Only packages that the project itself names are chosen."""

import contextlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from ci_tool.base import redact
from ci_tool.base.errors import UsageError
from ci_tool.base.spec import is_flashinfer
from ci_tool.survey.packaging_files import Packaging
from ci_tool.wheels.pins import Pin, ProjectPins, read_pins
from ci_tool.wheels.pins.formats import LOCK_FILES, is_named
from ci_tool.wheels.pins.places import split_where

# Every environment has these modules, through FlashInfer, torch and pytest.
_ALWAYS_THERE = {
    *("flashinfer", "click", "cuda", "cudnn", "cutlass", "einops", "ninja", "numpy", "packaging", "pynvml"),
    *("requests", "tabulate", "tqdm", "tvm_ffi"),
    *("torch", "filelock", "fsspec", "jinja2", "networkx", "sympy", "triton", "typing_extensions"),
    *("pytest", "_pytest", "pluggy"),
}
# The packages whose names do not show which module they bring.
_MODULE_BY_PACKAGE = {
    "apache-tvm-ffi": "tvm_ffi",
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "grpcio": "grpc",
    "nvidia-cudnn-frontend": "cudnn",
    "nvidia-cutlass-dsl": "cutlass",
    "nvidia-ml-py": "pynvml",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "pillow": "pil",
    "protobuf": "google",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}
# These are published as source, whose build needs nvcc and an installed torch.
_BUILT_WITH_NVCC = {"apex", "causal-conv1d", "deep-ep", "deep-gemm", "flash-attn", "mamba-ssm", "transformer-engine"}

_LOCKED_PINS = 50  # nobody writes this many exact versions by hand
_MAIN_FILE = Path("requirements.txt")
# The usual files with the requirements of tests, the likeliest first.
_TEST_FILES = (
    *("requirements[-_.]test*.txt", "requirements/test*.txt", "test*[-_]requirements.txt", "test*/requirements.txt"),
    *("requirements[-_.]dev*.txt", "requirements/dev*.txt", "dev[-_]requirements.txt"),
)


class Installs(NamedTuple):
    """The keys `requirements` and `with` of a stage."""

    files: list[str]
    packages: list[str]


@dataclass(frozen=True)
class DeclaredPackages:
    """The packages that a project's files name."""

    main_files: dict[Path, list[Pin]]  # the files that install what the project needs to run, with their includes
    test_files: dict[Path, list[Pin]]
    elsewhere: list[Pin]  # such as those of extras, groups, setup.py and Dockerfiles

    def installs_for(self, modules: Collection[str], *, has_nvcc: bool) -> Installs:
        """Return what brings these top-level modules and the project's plugins for pytest.

        A whole file is better than a copy of its lines, which would not follow later changes.
        """

        def is_wanted(pin: Pin) -> bool:
            if is_flashinfer(_name(pin)) or not (has_nvcc or _can_do_without_nvcc([pin])):
                return False
            is_imported = any(_brings(pin, module) for module in modules if module not in _ALWAYS_THERE)
            return is_imported or _name(pin).startswith("pytest-")

        missing: dict[str, Pin] = {}
        for pin in filter(is_wanted, self._all_pins):
            missing.setdefault(_name(pin), pin)
        files = []
        for path, pins in (self.main_files | self.test_files).items():
            names = set(map(_name, pins))
            is_needed = path in self.main_files or not names.isdisjoint(missing)
            if is_needed and (has_nvcc or _can_do_without_nvcc(pins)):
                files.append(str(path))
                missing = {name: pin for name, pin in missing.items() if name not in names}
        return Installs(files, sorted(map(_as_requirement, missing.values())))

    def is_built_with_nvcc(self, module: str) -> bool:
        """Whether a module comes from a package that a machine without CUDA cannot install."""
        return not _can_do_without_nvcc(pin for pin in self._all_pins if _brings(pin, module))

    def is_undeclared(self, module: str) -> bool:
        """Whether no package that the project names seems to be the one with this module."""
        return module not in _ALWAYS_THERE and not any(_brings(pin, module) for pin in self._all_pins)

    @property
    def may_bring_other_modules(self) -> bool:
        """Whether the project installs some package, whose own dependencies are not known here."""
        pins = [pin for pins in self.main_files.values() for pin in pins if not is_flashinfer(_name(pin))]
        return not all(any(_brings(pin, module) for module in _ALWAYS_THERE) for pin in pins)

    @property
    def _all_pins(self) -> list[Pin]:
        return [*(pin for pins in (self.main_files | self.test_files).values() for pin in pins), *self.elsewhere]


def read_declared_packages(
    pins: ProjectPins, packaging: Packaging, *, pin_files: Sequence[Path], own_files: Collection[Path]
) -> DeclaredPackages:
    """Sort the project's requirements. `pin_files` are the files that name FlashInfer."""
    # Of several files that each name FlashInfer, such as one for each kind of GPU, only one is meant to be installed.
    candidates = [path for path in pin_files if path.suffix in (".txt", ".in") and "constraints" not in path.name]
    best = sorted(candidates, key=_unlikeliness)[:1]
    main_files = _read_files(path for path in (_MAIN_FILE, *best) if path in own_files)
    if packaging.dependency_file:
        where = str(packaging.dependency_file)
        main_files[packaging.dependency_file] = [Pin(text, where) for text in packaging.dependencies]
    found = [path for pattern in _TEST_FILES for path in sorted(Path().glob(pattern), key=_unlikeliness)]
    test_files = _read_files(path for path in found if path in own_files and path not in main_files)
    # The exact versions of a lock may need an index of their own, and may not suit a newer FlashInfer.
    locks = _lock_files([*pins.all_pins, *(pin for listed in test_files.values() for pin in listed)])
    unlocked = [pin for pin in pins.all_pins if _file_of(pin) not in locks]
    only_names = [Pin(_name(pin), pin.where) for pin in pins.all_pins if _file_of(pin) in locks]
    for path, listed in list(test_files.items()):
        if not locks.isdisjoint(map(_file_of, listed)):
            only_names += [Pin(_name(pin), pin.where) for pin in test_files.pop(path)]
    return DeclaredPackages(main_files, test_files, [*only_names, *unlocked])


def _lock_files(pins: Iterable[Pin]) -> set[str]:
    """Return the files that a tool has written, to fix the version of every package."""
    counts = Counter(_file_of(pin) for pin in set(pins) if "==" in pin.text)
    return {file for file, count in counts.items() if count >= _LOCKED_PINS or is_named(file, LOCK_FILES)}


def _file_of(pin: Pin) -> str:
    return split_where(pin.where)[0]


def _read_files(paths: Iterable[Path]) -> dict[Path, list[Pin]]:
    """Return the pins of each of these files that can be installed."""
    files = {}
    for path in paths:
        with contextlib.suppress(UsageError):
            if str(path).isprintable():
                files[path] = read_pins(path)
    return files


def _unlikeliness(path: Path) -> tuple[bool, bool, bool, int]:
    """Order requirements files by how likely they are to be the usual one for an NVIDIA GPU."""
    return path != _MAIN_FILE, path.suffix != ".txt", not re.search("cuda|gpu", path.name), len(str(path))


def _name(pin: Pin) -> str:
    return canonicalize_name(pin.requirement.name) if pin.requirement else ""


def _brings(pin: Pin, module: str) -> bool:
    """Whether a package is, by its name, the one that has this top-level module."""
    name = _name(pin)
    spellings = [name, _MODULE_BY_PACKAGE.get(name, name), re.sub(r"^(python-|py-?)|-(python|py|cu\d+)$", "", name)]
    return module.lower() in (spelling.replace("-", "_") for spelling in spellings)


def _can_do_without_nvcc(pins: Iterable[Pin]) -> bool:
    """Whether none of the packages has to be built. One that is given by the URL of a wheel does not."""
    return not any(_name(pin) in _BUILT_WITH_NVCC and ".whl" not in pin.text for pin in pins)


def _as_requirement(pin: Pin) -> str:
    """Return the pin as the project has it, or only its name if it holds a password."""
    if redact.text(pin.text) != pin.text:
        return _name(pin)
    return str(pin.requirement)
