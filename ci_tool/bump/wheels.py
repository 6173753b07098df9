"""Fetches the new wheel and the old one. Nothing is installed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from ci_tool.base.cache import Cache
from ci_tool.base.errors import BrokenWheel, CiToolError
from ci_tool.base.machine import inspect_machine
from ci_tool.base.progress import Progress
from ci_tool.base.spec import parse_spec
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.envs.lookup import at_first_index
from ci_tool.envs.selection import Selector
from ci_tool.report.model import SkippedVersion, WheelInfo
from ci_tool.wheels.wheel import Wheel


@dataclass(frozen=True)
class FetchedWheel:
    """A wheel in the cache, and what was noticed while it was chosen."""

    file: Wheel
    info: WheelInfo
    skipped: Sequence[SkippedVersion]
    warnings: Sequence[str]

    @property
    def version(self) -> Version:
        """The version as a pin gets it, which is without a local part."""
        return Version(Version(self.info.version).public)


class WheelFetcher:
    """Fetches the wheels of one bump."""

    def __init__(self, options: WheelOptions, cache: Cache, progress: Progress) -> None:
        # The project's pins change neither which wheel a spec names nor whether it can be installed, and following
        # them would cost several resolutions. So an empty folder stands for the project.
        no_project = cache.scratch() / "no-project"
        no_project.mkdir(exist_ok=True)
        self._options = replace(options, project=no_project)
        self._cache = cache
        self._progress = progress
        self._machine = inspect_machine()
        self._is_release = parse_spec(options.flashinfer, option=options.spec_option).kind == "release"

    def new(self) -> FetchedWheel:
        """Return the wheel of --to. As in a run, `release` is the newest release that can be installed."""
        if not self._is_release:
            return self._fetch(self._options)
        selector = self._selector(self._options)
        wheel = selector.resolve().recipe.wheel
        assert wheel
        return FetchedWheel(wheel, selector.wheel, selector.facts.skipped, selector.facts.warnings)

    def obstacle_to_installing(self, new: FetchedWheel) -> str | None:
        """Return why the new wheel's dependencies cannot be resolved here. Raises BrokenWheel if they can be nowhere.

        Any other failure is no error, since the project may be installed with another index or Python than this.
        """
        if self._is_release:
            return None
        exact_spec = parse_spec(self._options.flashinfer).exact_spec(new.info.version)
        try:
            self._selector(replace(self._options, flashinfer=exact_spec)).resolve()
        except BrokenWheel:
            raise
        except CiToolError as error:
            return error.message
        return None

    def old(self, spec: str) -> FetchedWheel:
        """Return the wheel that the project pins. Raises CiToolError if it cannot be had."""
        return at_first_index(replace(self._options, flashinfer=spec, stale_days=None), self._fetch)

    def _fetch(self, options: WheelOptions) -> FetchedWheel:
        selector = self._selector(options)
        wheel = selector.download()
        return FetchedWheel(wheel, selector.wheel, selector.facts.skipped, selector.facts.warnings)

    def _selector(self, options: WheelOptions) -> Selector:
        return Selector(options, machine=self._machine, cache=self._cache, progress=self._progress)
