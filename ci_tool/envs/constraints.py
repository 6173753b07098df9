"""What a wheel has to fit: the interpreter, the user's requirements and the project's pins."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.spec import PROJECT_NAMES, Spec, is_flashinfer
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.envs.dependencies import Lock
from ci_tool.envs.interpreter import Interpreter, find_interpreter, is_satisfied
from ci_tool.envs.project_versions import (
    ProjectVersion,
    describe_overridden,
    describe_replaced_sources,
    project_versions,
)
from ci_tool.envs.user_requirements import UserRequirements, conflicts, read_user_requirements
from ci_tool.wheels.choose import Platform
from ci_tool.wheels.pins import Pin, ProjectPins, applicable, is_marked_as_project, project_pins


@dataclass(frozen=True)
class Constraints:
    """All that is fixed before a wheel is chosen."""

    interpreter: Interpreter
    is_layered: bool  # the environment lies over the interpreter's own packages
    user: UserRequirements  # from --with, -r, -c and --torch
    project: ProjectPins
    project_versions: Sequence[ProjectVersion]  # those of other packages than FlashInfer

    @classmethod
    def read(cls, options: WheelOptions, spec: Spec) -> "Constraints":
        """Find the interpreter, and read the user's and the project's files."""
        is_layered = options.layer or spec.kind == "installed"
        if is_layered and (options.torch or options.torch_index_url):
            raise UsageError("--layer and `installed` use the interpreter's own torch", "Drop --torch and its index.")
        interpreter = find_interpreter(options.python, having=_package_to_look_for(options, spec))
        user = read_user_requirements(options, interpreter.markers)
        path = options.project or Path()
        with_further = spec.kind == "pinned" or is_marked_as_project(path)
        project = project_pins(path, interpreter.markers, with_further=with_further)
        versions = project_versions(_without_user_pins(project.installed_with_flashinfer, user), interpreter.markers)
        return cls(interpreter, is_layered, user, project, versions)

    def platform(self, cuda_major: int | None) -> Platform:
        """Return what decides which of a version's files can be installed, with CUDA up to this major version."""
        interpreter = self.interpreter
        torch = self.user.torch
        if self.is_layered and "torch" in interpreter.packages:
            torch = SpecifierSet(f"=={interpreter.packages['torch']}")
        project_torch = next((pin.specifier for pin in self.project_versions if pin.name == "torch"), None)
        return Platform(interpreter.version, interpreter.tags, torch, cuda_major, project_torch)

    def conflicts_with(self, requirements: Sequence[Requirement]) -> list[str]:
        """Describe each pin of the user's or the project's that a wheel's requirements rule out."""
        pins = [*self.user.pins, *_without_user_pins(self.project.all_pins, self.user)]
        return conflicts(requirements, pins, self.interpreter.markers)

    def pins_not_kept(self, requirements: Sequence[Requirement], lock: Lock) -> list[str]:
        """Describe the project's pins that the lock departs from, beyond those that `conflicts_with` lists."""
        markers = self.interpreter.markers
        versions = dict(lock.versions)
        if self.is_layered:
            versions = self.interpreter.packages | versions
        unlisted = [wanted for wanted in self.project_versions if not conflicts(requirements, [wanted.pin], markers)]
        other_source = describe_replaced_sources(
            _without_user_pins(self.project.installed_with_flashinfer, self.user), markers, lock.versions
        )
        return list(dict.fromkeys(describe_overridden(unlisted, versions) + other_source))


def check_requirements_are_met(requirements: Sequence[Requirement], packages: dict[str, str]) -> None:
    """Raise `CannotTest` unless these installed packages meet the wheel's requirements.

    FlashInfer's own packages of prebuilt kernels are left out on purpose, and do not count.
    """
    others = [requirement for requirement in requirements if not is_flashinfer(canonicalize_name(requirement.name))]
    if unmet := _describe_unmet(others, packages):
        raise CannotTest(
            "; ".join(unmet),
            "A result there would say nothing about the wheel. Take any other copy of that package off PYTHONPATH, "
            "and see logs/install.log for what was installed.",
        )


def layer_conflicts(base: Interpreter, requirements: Sequence[Requirement], packages: dict[str, str]) -> list[str]:
    """Describe what a layered environment with these packages leaves unmet, for the wheel and for its base."""
    unmet = _describe_unmet(requirements, packages)
    replaced = {name for name, version in base.packages.items() if packages.get(name, version) != version}
    base_pins = (
        Pin(line, where=distribution.name)
        for distribution in base.distributions
        if distribution.name not in PROJECT_NAMES and distribution.name not in replaced
        for line in distribution.requires
    )
    for name, requirement, pin in applicable(base_pins, base.markers | {"extra": ""}):
        # Replacing FlashInfer is the point of the run, so a pin on it is no conflict.
        if name in replaced and name not in PROJECT_NAMES and not is_satisfied(requirement, packages):
            unmet.append(f"{pin.where} requires {requirement}, but the environment has {packages[name]}")
    return unmet


def _describe_unmet(requirements: Sequence[Requirement], packages: dict[str, str]) -> list[str]:
    """Return a sentence for each of the wheel's requirements that these packages do not meet."""
    unmet = []
    for requirement in requirements:
        if not is_satisfied(requirement, packages):
            version = packages.get(canonicalize_name(requirement.name), "none")
            unmet.append(f"FlashInfer requires {requirement}, but the environment has {version}")
    return unmet


def _package_to_look_for(options: WheelOptions, spec: Spec) -> str | None:
    """Return the package that the interpreter should already have, if any."""
    if spec.kind == "installed":
        return "flashinfer"
    if options.layer:
        return "torch"
    return None


def _without_user_pins(pins: Sequence[Pin], user: UserRequirements) -> list[Pin]:
    """Leave out the project's pins that the user has also given, so that none is reported twice."""
    given = {pin.text for pin in user.pins}
    return [pin for pin in pins if pin.text not in given]
