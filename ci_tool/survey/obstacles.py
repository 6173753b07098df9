"""Tells from the source why a test file cannot run at the host level, on a machine with no GPU and no build."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from ci_tool.survey.imports import ImportGraph
from ci_tool.survey.model import Obstacle
from ci_tool.survey.packages import DeclaredPackages
from ci_tool.survey.packaging_files import Packaging
from ci_tool.survey.reach import Code, CodeReader

# A test that may load more of the project's files than this uses the whole engine, with whatever that needs.
MOST_LOADED_FILES = 300

_SEVERAL_GPUS = "needs several GPUs"
_NEEDS_A_BUILD = "may need the project's compiled code"
# What a test does if the code that it reaches has these words. The first row that matches counts.
_SIGNS = {
    _SEVERAL_GPUS: r"\b(mp|multiprocessing)\.spawn\(|\btorchrun\b|\bmulti_gpu_\w+|\bcuda:1\b",
    "uses torch.distributed": r"\binit_process_group\(",
    "downloads a model or data": r"\b(from_pretrained|snapshot_download|hf_hub_download|load_dataset|hub\.load)\(",
    "starts or calls a server": r"\bPopen\(|\buvicorn\.run\(|://(localhost|127\.0\.0\.1)\b",
    "compiles or loads kernels of its own": r"\b(cpp_extension\.load|load_inline|load_library)\(|\bload\(name=",
    "needs files that FlashInfer downloads": r"\btrtllm_(batch|ragged|\w*moe)\w*\(|trtllm-gen|\w*deepgemm\w*\(",
}
# These are in the way only of a test that never calls FlashInfer. It would need a GPU and could not be accepted.
_SIGNS_WITHOUT_FLASHINFER = {
    "runs only kernels of the project's own": r"\btriton\.jit\b|\btorch\.ops\.\w+",
    "measures the GPU": r"\b(elapsed_time|do_bench\w*|max_memory_allocated)\(",
}
_ANY_SIGN = [re.compile(pattern) for pattern in (_SIGNS | _SIGNS_WITHOUT_FLASHINFER).values()]


class ObstacleFinder:
    """Judges the test files of one project."""

    def __init__(self, graph: ImportGraph, packaging: Packaging, declared: DeclaredPackages) -> None:
        self._graph = graph
        self._packaging = packaging
        self._declared = declared
        self._reader = CodeReader(graph.texts)

    def obstacle_of(self, test: Path) -> Obstacle | None:
        """Return the first reason why a test file cannot run at the host level, or None if the source shows none."""
        loaded = self._graph.loaded_by([test], limit=MOST_LOADED_FILES)
        if len(loaded) > MOST_LOADED_FILES:
            too_large = Obstacle("may load too much to tell what it needs", f"over {MOST_LOADED_FILES} files")
            return self._several_gpus(test) or self._need_of_a_build(loaded, only_private=True) or too_large
        unloadable = self._need_of_a_build(loaded, only_private=False) or self._missing_module(test)
        if unloadable:
            return self._several_gpus(test) or unloadable
        return self._obstacle_in_the_code(test, loaded)

    def _need_of_a_build(self, loaded: Sequence[Path], *, only_private: bool) -> Obstacle | None:
        """Find a module that has no source, in a project that compiles some. Their names mostly start with `_`."""
        if not self._packaging.compiles_in:
            return None
        for path in loaded:
            for module in self._graph.dependencies(path).missing:
                name = module.rpartition(".")[2]
                # A file with the version is written by any build.
                if "version" not in name and (name.startswith("_") or not only_private):
                    return Obstacle(_NEEDS_A_BUILD, f"{path} imports {module}")
        return None

    def _missing_module(self, test: Path) -> Obstacle | None:
        """Find a module without which the test cannot be loaded, and which a CPU stage would not have."""
        for path in self._graph.loaded_by([test], only_certain=True):
            dependencies = self._graph.dependencies(path)
            for module, is_certain in dependencies.missing.items():
                if is_certain and not self._packaging.folder:
                    return Obstacle("imports a module that has no source", f"{path} imports {module}")
            for module, is_certain in dependencies.outside.items():
                reason = self._why_not_installed(module)
                if is_certain and reason:
                    return Obstacle(reason, f"{path} imports {module}")
        return None

    def _why_not_installed(self, module: str) -> str | None:
        if self._declared.is_built_with_nvcc(module):
            return "needs a package that is built with nvcc"
        if not self._declared.is_undeclared(module):
            return None
        if self._packaging.compiles_in:  # an extension may have a top-level name
            return _NEEDS_A_BUILD
        if not self._declared.may_bring_other_modules:
            return "needs a package that the project's files do not name"
        return None

    def _several_gpus(self, test: Path) -> Obstacle | None:
        """Search only the test file itself, which is enough to choose its stage on a GPU."""
        if not re.search(_SIGNS[_SEVERAL_GPUS], self._graph.texts[test]):
            return None
        reached = self._reader.reached_code(self._reader.tests_in(test), [test])
        return _first_sign({_SEVERAL_GPUS: _SIGNS[_SEVERAL_GPUS]}, reached, test)

    def _obstacle_in_the_code(self, test: Path, loaded: Sequence[Path]) -> Obstacle | None:
        """Judge each test of a file that can be loaded. The result names those that nothing is in the way of."""
        if not any(sign.search(self._graph.texts[path]) for path in loaded for sign in _ANY_SIGN):
            return None
        obstacles = []
        free_tests = []
        for name in self._reader.tests_in(test) or [test.stem]:  # with none, what runs on import still counts
            reached = self._reader.reached_code([name], loaded)
            obstacle = _first_sign(_SIGNS, reached, test)
            if not any(code.uses_flashinfer for code in reached):
                obstacle = obstacle or _first_sign(_SIGNS_WITHOUT_FLASHINFER, reached, test)
            if obstacle:
                obstacles.append(obstacle)
            else:
                free_tests.append(name)
        if not obstacles:
            return None
        greatest = max(obstacles, key=lambda obstacle: obstacle.needs_several_gpus)
        return dataclasses.replace(greatest, free_tests=tuple(free_tests))


def _first_sign(signs: dict[str, str], reached: Sequence[Code], test: Path) -> Obstacle | None:
    for reason, pattern in signs.items():
        for code in reached:
            match = re.search(pattern, code.text)
            if match:
                place = f"line {code.line}" if code.path == test else f"{code.path}:{code.line}"
                evidence = f"{match[0].strip('(:/')}, in the code from {place}"
                return Obstacle(reason, evidence, needs_several_gpus=reason == _SEVERAL_GPUS)
    return None
