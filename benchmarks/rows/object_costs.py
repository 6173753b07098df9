"""Measures the CPU time that nvcc takes for the objects of the built-in suites, and keeps the results in a file."""

import collections
import functools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ci_tool.agent.build.costs import seconds_to_compile
from ci_tool.agent.build.ninja import temporary_script
from ci_tool.agent.build.objects import ObjectRecipe, divide
from ci_tool.agent.build.recipe import ModuleRecipe, Recipe
from ci_tool.agent.protocol import EnvVar
from ci_tool.run.kernels.recorded_calls import Recording
from rows.bench import RUN_AT_HOST, TOOL, Bench, Stopwatch

COSTS_FILE = Path(__file__).parents[1] / "object-costs.json"  # CPU seconds by architecture and name of the source
_SUITES = ("rope", "paged-attention", "model")


@functools.cache
def use_nvidias_wheels(bench: Bench) -> None:
    """Give all later runs the toolkit that ci-tool installs on a runner that has none."""
    note = bench.folder / "cuda-home.txt"
    command = ("sh", "-c", f'printf %s "$CUDA_HOME" > {note.name}')
    bench.run(TOOL, "run", "--level", "compile", "--flashinfer-optional", "--", *command, CUDA_HOME="/no/toolkit")
    bench.env["CUDA_HOME"] = note.read_text()


def record(bench: Bench, *, arch: str, wheel: str | Path = "release", suites: Iterable[str] = _SUITES) -> Recording:
    """Run suites at the host level, and return the modules that they ask for. The next run removes their sources."""
    options = [word for suite in suites for word in ("--suite", suite)]
    return record_run(bench, "--flashinfer", wheel, "--arch", arch, *options)


def record_run(bench: Bench, *options: str | Path) -> Recording:
    """Do the same for a run with any options."""
    calls = bench.folder / "calls.jsonl"
    calls.unlink(missing_ok=True)
    bench.run(TOOL, *RUN_AT_HOST, *options, **{EnvVar.KERNEL_CALLS: str(calls)})
    return Recording.read(calls)


def measure(bench: Bench, arch: str) -> None:
    """Compile a sample of the current release's objects, and replace this architecture's costs in the file."""
    seconds_by_source = {}
    for recipe in _sample(record(bench, arch=arch).recipes.values(), bench.folder):
        seconds_by_source[recipe.name] = round(_cpu_seconds(recipe, bench.folder), 1)
        print(f"{arch} {recipe.name}: {seconds_by_source[recipe.name]} s", file=sys.stderr)
    costs = json.loads(COSTS_FILE.read_text()) | {arch: seconds_by_source}
    COSTS_FILE.write_text(json.dumps(costs, indent=2, sort_keys=True) + "\n")


class Cost(NamedTuple):
    """CPU minutes of compiling."""

    measured: float
    estimated: float  # for the sources that the file lacks, by the estimates with which a run deals its tests

    @property
    def total(self) -> float:
        """Both parts together."""
        return self.measured + self.estimated


def cost_of(recipes: Iterable[Recipe], arch: str) -> Cost:
    """Add up the CPU time of all the sources of these modules or objects."""
    seconds_by_source = json.loads(COSTS_FILE.read_text()).get(arch, {})
    names = [Path(source).name for recipe in recipes for source in recipe.sources]
    measured = sum(seconds_by_source[name] for name in names if name in seconds_by_source)
    estimated = sum(seconds_to_compile(name) for name in names if name not in seconds_by_source)
    return Cost(measured / 60, estimated / 60)


def measured_minutes(recipes: Iterable[Recipe], arch: str) -> float:
    """Return the CPU time of these modules or objects. Exit if any of it would be an estimate."""
    cost = cost_of(recipes, arch)
    if cost.estimated:
        raise SystemExit(f"some sources have no cost for {arch}: add --measure {arch}")
    return cost.measured


def _sample(modules: Iterable[ModuleRecipe], scratch: Path) -> Iterator[ObjectRecipe]:
    """Yield one module's worth of objects for each kind of module. Modules are of a kind if their sources' names agree.

    Each object is from another module of the kind, so that the sample spans their dtypes, head sizes and options.
    """
    modules_by_kind = collections.defaultdict(list)
    for module in sorted(modules, key=lambda module: module.name):
        modules_by_kind[tuple(Path(source).name for source in module.sources)].append(module)
    for kind, alike in modules_by_kind.items():
        for position in range(len(kind)):
            module = alike[position * len(alike) // len(kind)]
            yield divide(module, scratch).objects[position]


def _cpu_seconds(recipe: ObjectRecipe, scratch: Path) -> float:
    with temporary_script(recipe, recipe.ninja, scratch) as script:
        stopwatch = Stopwatch()
        build = script.run()
        seconds = stopwatch.read().cpu
    if build.returncode:
        raise SystemExit(f"{recipe.source} does not compile:\n{build.stdout[-3000:]}")
    return seconds
