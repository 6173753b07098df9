"""Chooses the baseline, which is the wheel that the candidate is compared with, and installs it."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_tool.base.errors import CannotTest, CiToolError, NotPinned, to_user_error
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.envs.environment import EnvironmentRecipe
from ci_tool.envs.lookup import at_first_index
from ci_tool.envs.resolution import Resolution, WheelFacts
from ci_tool.envs.user_requirements import without_prebuilt_kernels
from ci_tool.report.model import Changes, WheelInfo
from ci_tool.run.context import RunContext
from ci_tool.run.experiments.changes import WheelAndPackages, changes_between
from ci_tool.run.prepare import ImportFacts, Installation, begin_import, install, prepare_target, resolve
from ci_tool.run.request import NO_BASELINE
from ci_tool.run.target import Target
from ci_tool.wheels.pins import is_marked_as_project, pinned_spec, replaced_pin


@dataclass(frozen=True)
class BaselineFacts:
    """What a report says about the baseline."""

    wheel: WheelInfo
    changes: Changes  # from it to the candidate

    @property
    def packages_advice(self) -> str:
        """The advice for a failure that the candidate's packages cause on the baseline too."""
        names = ", ".join(f"{change.name} {change.candidate or 'is gone'}" for change in self.changes.packages)
        return f"FlashInfer's own code is not the cause, but the packages that this wheel brings: {names}."


@dataclass(frozen=True)
class Baseline:
    """A baseline that is ready for tests."""

    facts: BaselineFacts
    resolution: Resolution
    target: Target


@dataclass(frozen=True)
class UnusableBaseline:
    """A baseline that does not exist, or that cannot be installed or imported."""

    error: CiToolError | OSError
    facts: BaselineFacts | None  # None if no wheel was chosen

    @property
    def note(self) -> str:
        """The sentence that tells why a failure was not compared."""
        if isinstance(self.error, NoBaseline):
            return f"Not compared: {self.error.message}."
        name = f"the baseline {self.facts.wheel.version}" if self.facts else "the baseline"
        return f"Open: {name} cannot run: {to_user_error(self.error).message}"


class NoBaseline(CannotTest):
    """The run has no other wheel to compare with."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, "Name one with --baseline.")


@dataclass
class BaselineSource:
    """Installs the baseline for one candidate, with packages as close to the candidate's as it allows."""

    context: RunContext
    candidate: WheelAndPackages
    candidate_recipe: EnvironmentRecipe | None  # None if the candidate's dependencies could not be resolved
    _installed: Installation | UnusableBaseline | None = None  # from `begin`
    _prepared: Baseline | UnusableBaseline | None = None

    def begin(self) -> None:
        """Choose and install the baseline, and start its import in the background. `prepare` goes on from there."""
        if self._prepared:
            return
        self._installed = self._choose_and_install()
        if isinstance(self._installed, Installation):
            with contextlib.suppress(OSError):  # `prepare` will meet the same error, and explain it
                self._installed = begin_import(self.context, self._installed)

    def check_that_there_is_one(self) -> None:
        """Raise NoBaseline if no other wheel is named or implied. `prepare` will meet any other error again."""
        try:
            self._check_is_another_wheel(self._resolve(on_facts=lambda _: None).wheel)
        except NoBaseline:
            raise
        except (CiToolError, OSError):
            return

    def prepare(self) -> Baseline | UnusableBaseline:
        """Choose, install and import the baseline, unless that has been done."""
        self._prepared = self._prepared or self._install_and_import()
        return self._prepared

    @property
    def installed_package(self) -> Path | None:
        """The folder of the baseline's `flashinfer` package, if `prepare` has made it ready."""
        if isinstance(self._prepared, Baseline):
            return self._prepared.target.environment.flashinfer_file.parent
        return None

    def _install_and_import(self) -> Baseline | UnusableBaseline:
        installed = self._installed or self._choose_and_install()
        if isinstance(installed, UnusableBaseline):
            return installed
        wheel = installed.resolution.wheel
        known: list[ImportFacts | None] = [None]  # it grows as more is learned
        try:
            target = self._import(installed, known.append)
        except (CiToolError, OSError) as error:
            return UnusableBaseline(error, self._facts(wheel, known[-1]))
        return Baseline(self._facts(wheel, known[-1]), installed.resolution, target)

    def with_the_candidates_packages(self, baseline: Baseline) -> Target | None:
        """Install the baseline's code on the candidate's packages, which shows whether they alone cause a failure.

        Return None if the packages are the same. Raise if the old code cannot be installed or imported on them.
        """
        theirs, recipe = self.candidate_recipe, baseline.resolution.recipe
        if theirs is None or theirs.lock.packages == recipe.lock.packages:
            return None
        mixed = dataclasses.replace(recipe, lock=theirs.lock, label=f"{recipe.label}, with another wheel's packages")
        resolution = dataclasses.replace(baseline.resolution, recipe=mixed, requirements=[])
        return self._import(install(self.context, resolution), on_import=lambda _: None)

    def _choose_and_install(self) -> Installation | UnusableBaseline:
        known = [WheelFacts()]  # it grows as more is learned
        try:
            resolution = self._resolve(known.append)
            self._check_is_another_wheel(resolution.wheel)
            return install(self.context, resolution)
        except (CiToolError, OSError) as error:
            wheel = known[-1].wheel
            if wheel is None:
                return UnusableBaseline(error, facts=None)
            return UnusableBaseline(error, self._facts(wheel, imported=None))

    def _resolve(self, on_facts: Callable[[WheelFacts], None]) -> Resolution:
        options = self._wheel_options()
        log = self.context.output.log("baseline-install")
        return at_first_index(options, lambda at_index: resolve(self.context, at_index, log=log, on_facts=on_facts))

    def _wheel_options(self) -> WheelOptions:
        """Return the candidate's options with the baseline's spec, and a preference for the candidate's versions."""
        request, recipe = self.context.request, self.candidate_recipe
        if request.policy.baseline == NO_BASELINE:
            raise NoBaseline("the run's baseline is `none`")
        markers = recipe.interpreter.markers if recipe else {}
        spec = request.policy.baseline or default_spec(request.wheel, self.candidate.wheel, markers)
        options = dataclasses.replace(
            without_prebuilt_kernels(request.wheel), flashinfer=spec, sha256=None, stale_days=None
        )
        if request.policy.good_end:
            options = dataclasses.replace(options, index_url=request.policy.good_end.index_url)
        if recipe is None:
            return options
        versions = {package.name: package.version for package in recipe.lock.packages if package.version}
        options = dataclasses.replace(options, preferred=versions)
        if recipe.layered:
            return dataclasses.replace(options, layer=True, python=recipe.interpreter.executable)
        return options

    def _check_is_another_wheel(self, wheel: WheelInfo) -> None:
        """Refuse a default baseline that is the candidate itself. One that the user named is taken as it is."""
        candidate = self.candidate.wheel
        assert candidate
        if candidate.sha256:
            is_same = wheel.sha256 == candidate.sha256
        else:
            is_same = wheel.version == candidate.version
        if is_same and self.context.request.policy.baseline is None:
            raise NoBaseline("the wheel under test is the project's own pin")

    def _import(self, installation: Installation, on_import: Callable[[ImportFacts], None]) -> Target:
        # The report's warnings are about the candidate.
        prepared = prepare_target(
            self.context, installation, log_name="baseline-probe", on_import=on_import, warn=lambda _: None
        )
        return prepared.target

    def _facts(self, wheel: WheelInfo, imported: ImportFacts | None) -> BaselineFacts:
        known = WheelAndPackages.of(wheel, imported)
        assert known.wheel
        return BaselineFacts(known.wheel, changes_between(known, self.candidate))


def default_spec(options: WheelOptions, candidate: WheelInfo | None, markers: Mapping[str, str]) -> str:
    """Return the spec of the baseline when none is named.

    That is the project's pin, or during a version bump the pin before it. Without a pin, a nightly gets the release.
    """
    project = options.project or Path()
    try:
        pinned_spec(project, markers, with_further=is_marked_as_project(project))
    except NotPinned as error:
        if candidate and candidate.nightly_date:
            return "release"
        raise NoBaseline(f"--baseline names no wheel, and the project's files give none ({error.message})") from None
    replaced = replaced_pin(project, markers, candidate=candidate.version if candidate else None)
    if replaced:
        return replaced.url or str(replaced.version)
    return "pinned"
