"""Works out what a stage needs in order to run some of a project's tests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from ci_tool.survey import collection
from ci_tool.survey.imports import FLASHINFER, ImportGraph
from ci_tool.survey.model import Obstacle, TestSetup
from ci_tool.survey.packages import DeclaredPackages
from ci_tool.survey.packaging_files import Packaging

# A call that asks for the version of an installed package, with that package's name.
_ASKS_FOR_A_VERSION = re.compile(r"""(?:version|get_distribution)\(\s*["']?([\w.-]+)["']?\s*\)""")


@dataclass(frozen=True)
class SetupMaker:
    """Makes the setups of one project."""

    graph: ImportGraph
    packaging: Packaging
    declared: DeclaredPackages
    all_tests: list[Path]  # also those that no stage runs
    obstacles: Mapping[Path, Obstacle]
    settings: collection.PytestSettings

    def setup_for(self, tests: list[Path], *, on_gpu: bool) -> TestSetup | None:
        """Return the setup for these test files, or None if there are none."""
        if not tests:
            return None
        graph = self.graph
        goes_beyond_a_cpu = on_gpu and not self.obstacles.keys().isdisjoint(tests)
        loaded = graph.loaded_by(tests)
        certain = graph.loaded_by(tests, only_certain=True)
        modules = graph.outside_modules(certain, only_certain=True) | graph.outside_modules(graph.with_conftests(tests))
        if not self.declared.main_files:  # then no file brings what the source imports on first use
            modules |= graph.outside_modules(loaded)
        installs = self.declared.installs_for(modules, has_nvcc=goes_beyond_a_cpu)
        needs_a_build = (goes_beyond_a_cpu and self.packaging.compiles_in) or self._needs_to_be_installed(certain)

        module_names = {test.relative_to(graph.root_of(test)) for test in tests}
        has_namesakes = len(module_names) < len(tests)
        roots = {root for path in loaded for root in graph.dependencies(path).roots} - {Path()}  # pytest adds that
        if not has_namesakes:  # it then adds those of the tests too
            roots -= set(map(graph.root_of, graph.with_conftests(tests)))
        return TestSetup(
            files=tests,
            suites=self._suites(tests, on_gpu=on_gpu),
            requirement_files=installs.files,
            packages=installs.packages,
            python_path=sorted(filter(collection.can_be_named, roots)),
            project_to_install=self.packaging.folder if needs_a_build else None,
            may_skip_flashinfer=FLASHINFER not in graph.outside_modules(certain, only_certain=True),
            has_namesakes=has_namesakes,
            marks=self.settings.marks_with_gpu_tests,
        )

    def _suites(self, tests: list[Path], *, on_gpu: bool) -> list[Path]:
        whole_files = [test for test in tests if on_gpu or test not in self.obstacles]
        suites = collection.as_suites(whole_files, set(self.all_tests).difference(whole_files))
        for test in sorted(set(tests).difference(whole_files)):
            suites += [Path(f"{test}::{name}") for name in self.obstacles[test].free_tests]
        return suites

    def _needs_to_be_installed(self, loaded: Sequence[Path]) -> bool:
        """Whether these files need what only an install makes: a generated module, or the package's metadata."""
        own_names = {"__name__", "__package__", self.packaging.name}
        own_names.update(path.parent.name for path in loaded if path.name == "__init__.py")
        own_names = set(map(canonicalize_name, own_names))
        for path in loaded:
            text = self.graph.texts[path]
            asked_for = map(canonicalize_name, _ASKS_FOR_A_VERSION.findall(text))
            needs_metadata = not own_names.isdisjoint(asked_for) and "NotFound" not in text
            if needs_metadata or any(self.graph.dependencies(path).missing.values()):
                return True
        return False
