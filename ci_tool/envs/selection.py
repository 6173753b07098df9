"""Goes from a spec to one wheel that can be installed here, with its exact dependencies."""

import datetime
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urldefrag

from packaging.requirements import Requirement

from ci_tool.base import redact
from ci_tool.base.cache import Cache
from ci_tool.base.errors import CannotTest, NotInstallable, Unavailable, UsageError
from ci_tool.base.machine import Machine
from ci_tool.base.progress import Progress
from ci_tool.base.spec import PROJECT_NAMES, as_url, nightly_date, parse_spec
from ci_tool.base.text import plural
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.envs.constraints import Constraints
from ci_tool.envs.dependencies import Resolver
from ci_tool.envs.environment import EnvironmentRecipe
from ci_tool.envs.resolution import Resolution, WheelFacts
from ci_tool.envs.uv import Uv
from ci_tool.report.model import SkippedVersion, WheelInfo
from ci_tool.wheels.choose import ListedVersion, built_for, listed_versions
from ci_tool.wheels.configured_index import NIGHTLY_INDEX, configured_index
from ci_tool.wheels.errors import FetchError
from ci_tool.wheels.fetch import Fetcher
from ci_tool.wheels.pages import link_to
from ci_tool.wheels.pins import Pin, required_pin
from ci_tool.wheels.search import find_links
from ci_tool.wheels.wheel import Wheel, obtain

USUAL_NIGHTLY_AGE = 7  # in days. An older one gets a warning
_MOST_STEPS_BACK = 5  # from the newest version, past those that cannot be installed
_MOST_UNREADABLE_FILES = 5  # of the project, that get a warning each


class Selector:
    """Chooses the wheel that a spec names. `facts` holds what has been learned, also after an error."""

    def __init__(
        self,
        options: WheelOptions,
        *,
        machine: Machine,
        cache: Cache,
        progress: Progress,
        on_facts: Callable[[WheelFacts], None] = lambda _: None,
    ) -> None:
        """`on_facts` is called with `facts` whenever they change."""
        self._options = options
        self._machine = machine
        self._cache = cache
        self._progress = progress
        self._on_facts = on_facts
        self._fetcher = Fetcher(progress, offline=options.offline)
        self.spec = replace(parse_spec(options.flashinfer, option=options.spec_option), within=options.within)
        # The spec enters the facts only once it has parsed, since the password in a malformed URL cannot be masked.
        self._learn(WheelFacts(spec=options.flashinfer))
        self._index = None
        if options.index_url is not None:
            self._index = as_url(options.index_url, "--index-url")
        self._constraints = Constraints.read(options, self.spec)
        self._platform = self._constraints.platform(options.cuda or machine.cuda_major)
        if self.spec.kind == "pinned":
            self._look_up_the_pin()

    @property
    def wheel(self) -> WheelInfo:
        """The wheel that `resolve`, `identify` or `source` has chosen."""
        assert self.facts.wheel
        return self.facts.wheel

    def resolve(self, *, log: Path | None = None, needs_pytest: bool = True) -> Resolution:
        """Choose the wheel and lock its dependencies. Only the spec `release` steps past one that is `Unavailable`."""
        constraints = self._constraints
        resolver = Resolver(
            uv=Uv(self._cache, log, self._progress, offline=self._options.offline),
            scratch=self._cache.scratch(),
            options=self._options,
            user=constraints.user,
            interpreter=constraints.interpreter,
            machine=self._machine,
            layered=constraints.is_layered,
            needs_pytest=needs_pytest,
            project_versions=constraints.project_versions,
        )
        if self.spec.kind == "installed":
            return self._lock(resolver, None, self._describe_installed())
        for candidate in self._candidates():
            try:
                wheel = self._download(candidate)
                self._check_python(wheel)
                return self._lock(resolver, wheel, self._requirements_of(wheel))
            except NotInstallable as error:
                if self.spec.kind != "release" or not isinstance(error, Unavailable):
                    error.message = f"FlashInfer {candidate.version} cannot be installed: {error.message}"
                    raise
                self._skip(candidate.version, error.message)
        raise AssertionError("_candidates raises when it runs out")

    def identify(self) -> None:
        """Choose the wheel, and download it only if need be. Only the spec `release` needs its dependencies locked."""
        if self.spec.kind == "installed":
            self._describe_installed()
        elif self.spec.kind == "release":
            try:
                self.resolve()
            except FetchError as error:
                if not (self.facts.wheel and self.facts.wheel.sha256):
                    raise
                self._warn(f"Whether this release can be installed was not checked: {error}")
        else:
            candidate = next(self._candidates())
            hashes = {link.sha256 for link in candidate.links}
            index_gives_the_hash = len(hashes) == 1 and None not in hashes
            if self.spec.kind == "wheel" or not index_gives_the_hash:
                self._download(candidate)

    def source(self) -> Path:
        """Return the wheel's file, or the installed package's folder, to read. Its dependencies play no part."""
        if self.spec.kind != "installed":
            return self.download().path
        self._describe_installed()
        init_file = self._constraints.interpreter.flashinfer_file
        assert init_file
        return init_file.parent

    def download(self) -> Wheel:
        """Return the first wheel that the spec admits on this machine, whatever its dependencies."""
        return self._download(next(self._candidates()))

    def listed(self) -> Iterator[ListedVersion]:
        """Return every version that the spec admits, newest first."""
        if self.spec.url:
            url, fragment = urldefrag(self.spec.url)
            link = link_to(url, sha256=parse_qs(fragment).get("sha256", [None])[0])
            if link is None or not link.tags:
                raise UsageError(
                    f"{redact.url(url)} is not named like a FlashInfer wheel",
                    "Keep the file's own name, such as flashinfer_python-0.6.18-py3-none-any.whl.",
                )
            return listed_versions([link], self.spec, self._platform)

        from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import, and a local wheel does not need it

        index = self._index_to_search()
        self._progress.say("resolve", f"{self.spec} from {redact.url(index or 'PyPI')}")
        links = find_links(
            self._fetcher,
            index or PYPI_SIMPLE_ENDPOINT,
            self.spec,
            explore=self._index is not None,
            option=self._options.spec_option,
        )
        return listed_versions(links, self.spec, self._platform)

    def _index_to_search(self) -> str | None:
        if self._index:
            return self._index
        if self.spec.wants_nightly:
            return NIGHTLY_INDEX
        return configured_index()

    def _look_up_the_pin(self) -> None:
        """Replace the spec `pinned` with the one in the project's files."""
        project = self._constraints.project
        self.spec, pin_file = required_pin(project, self._options.project or Path())
        self._progress.say("resolve", f"{pin_file} pins {self.spec.version or redact.url(self.spec.url or '')}")
        for unreadable in project.unreadable[:_MOST_UNREADABLE_FILES]:
            self._warn(f"The pin is that of {pin_file}. This was not compared with it: {unreadable}.")

    def _candidates(self) -> Iterator[ListedVersion]:
        """Yield the versions that this machine may be able to install, newest first. Raise when none is left."""
        steps_back = 0
        for candidate in self.listed():
            if steps_back > _MOST_STEPS_BACK:
                break
            if not candidate.yanked:
                steps_back += 1
            if candidate.obstacle is None:
                self._describe(candidate)
                yield candidate
            elif self.spec.kind == "wheel" or self.spec.version:
                raise NotInstallable(
                    f"FlashInfer {candidate.version} cannot be installed: {candidate.obstacle}",
                    "Choose another version, --python or --torch. Wheels before 0.5.0 are only on FlashInfer's own "
                    f"index: --index-url {NIGHTLY_INDEX.removesuffix('nightly/')}",
                    owner="environment",
                )
            else:
                self._skip(candidate.version, candidate.obstacle)
        tried = ", ".join(skipped.version for skipped in self.facts.skipped)
        raise NotInstallable(
            f"no {self.spec} can be installed here; tried {tried}",
            f"Remove the reason given for the newest, or name an older version with {self._options.spec_option}.",
            owner="environment",
        )

    def _describe(self, candidate: ListedVersion) -> None:
        """Take what the index says of a version as the facts of the wheel."""
        link = candidate.links[0]
        night = nightly_date(link.version)
        age = None
        if night:
            age = (datetime.datetime.now(datetime.UTC).date() - night).days
        url = redact.url(link.url)
        wheel = WheelInfo(version=candidate.version, url=url, sha256=link.sha256, nightly_date=night, age_days=age)
        self._learn(replace(self.facts, wheel=wheel))
        if link.yanked:
            self._warn(f"{candidate.version} was yanked: {link.yanked}")
        self._check_age(wheel)

    def _check_age(self, wheel: WheelInfo) -> None:
        """Refuse the newest nightly if it is too old to stand for upstream's present code. Warn before that."""
        limit = self._options.stale_days
        wants_the_newest = self.spec.kind == "nightly" and not self.spec.is_exact
        if not wants_the_newest or limit is None or wheel.age_days is None:
            return
        if wheel.age_days > limit:
            raise CannotTest(
                f"no new nightly since {wheel.nightly_date}: {wheel.version} is {plural(wheel.age_days, 'day')} old, "
                f"and the limit is {limit}",
                "Upstream's changes since then are untested. Raise max_nightly_age_days in config.yaml, "
                f"or name this one as nightly:{wheel.nightly_date:%Y%m%d}.",
            )
        if wheel.age_days > USUAL_NIGHTLY_AGE:
            self._warn(
                f"The newest nightly is {wheel.age_days} days old, so upstream's changes since {wheel.nightly_date} "
                f"are untested. Past {limit} days, that is an error."
            )

    def _describe_installed(self) -> list[Requirement]:
        """Take the interpreter's own FlashInfer as the wheel, and return its requirements."""
        interpreter = self._constraints.interpreter
        installed = next((package for package in interpreter.distributions if package.name in PROJECT_NAMES), None)
        if installed is None or interpreter.flashinfer_file is None:
            raise CannotTest(
                f"FlashInfer is not installed for {interpreter.executable}",
                f"Name the interpreter that has it with --python, or test a wheel with {self._options.spec_option} "
                "release.",
            )
        url = installed.url or interpreter.flashinfer_file.parent.as_uri()
        wheel = WheelInfo(version=installed.version or "unknown", url=redact.url(url))
        self._learn(replace(self.facts, wheel=wheel))
        parsed = [Pin(line, where="").requirement for line in installed.requires]  # None for a malformed line
        return self._constraints.user.requirements_of(filter(None, parsed))

    def _download(self, candidate: ListedVersion) -> Wheel:
        """Bring the wheel's file into the cache, and check that it is the one that a plan names."""
        wheel = obtain(candidate.links, self._fetcher, self._cache)
        from_the_file = {"url": redact.url(wheel.link.url), "sha256": wheel.sha256, "commit": wheel.commit}
        self._learn(replace(self.facts, wheel=self.wheel.model_copy(update=from_the_file)))
        if self._options.sha256 not in (None, wheel.sha256):
            raise CannotTest(
                f"{wheel.link.filename} has the SHA-256 hash {wheel.sha256}, and the plan names {self._options.sha256}",
                "The file was replaced since the plan was made. Start the run again.",
            )
        if self.spec.kind != "wheel" and not any(link.sha256 for link in candidate.links):
            self._warn(f"The index lists no SHA-256 for {candidate.version}, so none was checked.")
        return wheel

    def _check_python(self, wheel: Wheel) -> None:
        obstacle = self._platform.unsupported_python(wheel.requires_python)
        if obstacle:
            raise Unavailable(obstacle, "Choose another interpreter with --python.", owner="environment")

    def _requirements_of(self, wheel: Wheel) -> list[Requirement]:
        """Return what a wheel needs here, with the torch that its version says it was built for."""
        interpreter = self._constraints.interpreter
        requirements = self._constraints.user.requirements_of(wheel.requires)
        torch = built_for(wheel.link.version).torch
        if torch:
            requirements.append(Requirement(f"torch=={torch}.*"))
        needs_torch = any(requirement.name == "torch" for requirement in requirements)
        if self._constraints.is_layered and needs_torch and "torch" not in interpreter.packages:
            raise CannotTest(
                f"--layer needs an interpreter with torch, and {interpreter.executable} has none",
                "Name the image's interpreter with --python, or drop --layer.",
            )
        return requirements

    def _lock(self, resolver: Resolver, wheel: Wheel | None, requirements: list[Requirement]) -> Resolution:
        """Decide the exact packages to install. `wheel` is None for the interpreter's own FlashInfer."""
        constraints = self._constraints
        # These come first, since they may explain why the lock fails.
        conflicts = constraints.conflicts_with(requirements)
        self._learn(replace(self.facts, conflicts=tuple(conflicts)))
        name = f"FlashInfer {self.wheel.version}"
        lock = resolver.lock(requirements if wheel else [], name)
        self._learn(replace(self.facts, conflicts=(*conflicts, *constraints.pins_not_kept(requirements, lock))))
        label = f"{name}, Python {constraints.interpreter.version}"
        if constraints.is_layered:
            label += ", layered"
        recipe = EnvironmentRecipe(constraints.interpreter, wheel, lock, layered=constraints.is_layered, label=label)
        return Resolution(self.wheel, recipe, requirements, resolver.uv)

    def _skip(self, version: str, reason: str) -> None:
        skipped = (*self.facts.skipped, SkippedVersion(version=version, reason=reason))
        self._learn(replace(self.facts, wheel=None, conflicts=(), skipped=skipped))
        self._progress.say("skip", f"{version}: {reason}")

    def _warn(self, warning: str) -> None:
        self._learn(replace(self.facts, warnings=(*self.facts.warnings, warning)))

    def _learn(self, facts: WheelFacts) -> None:
        self.facts = facts
        self._on_facts(facts)
