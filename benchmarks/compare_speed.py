"""Proves `--compare-speed` on a real wheel: its false alarms, the slowdowns that it finds, and the time that it takes.

    scripts/python benchmarks/compare_speed.py [--same 20] [--planted 5] [--other-core idle|busy] [--cache DIR]

The counts are for each state of the other core. docs/compare-speed.md has the method and the results. The exit status
is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for restamped wheels

from rows.bench import RUN_AT_HOST, TOOL, Bench

from harness.wheels import restamp

RELEASE = "0.6.18"  # it is fixed, since the slowdown is an edit of its files
WORKLOADS = ("--suite", "rope/test_speed.py", "--suite", "paged-attention/test_speed.py")  # all of the default suites'
PLANTED_IN = "decode plan"
ADDED_SHARE = 0.25
SLOWER_PLAN = """
import time as _time
_plan = BatchDecodeWithPagedKVCacheWrapper.plan
def _slower_plan(*args, **kwargs):
    end = _time.perf_counter() + {seconds!r}
    while _time.perf_counter() < end:
        pass
    return _plan(*args, **kwargs)
BatchDecodeWithPagedKVCacheWrapper.plan = _slower_plan
"""


@dataclass(frozen=True)
class Trial:
    """What one comparison has shown."""

    times: dict  # the measurements, by the workload's name
    cost: float  # its time, as a multiple of the default run's

    def named(self, result):
        """Return the workloads that have this result."""
        return [name for name, time in self.times.items() if time["comparison"]["result"] == result]


def main():
    """Run the trials, print the table, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--same", type=int, default=20, help="runs of the wheel against a copy of itself")
    parser.add_argument("--planted", type=int, default=5, help="runs of a copy with a slower `plan`")
    parser.add_argument("--other-core", choices=("idle", "busy"), action="append", help="by default both")
    parser.add_argument("--cache", type=Path, help="ci-tool's cache, in place of an empty one")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # so that there is just one other core

    same, planted = [], []
    with tempfile.TemporaryDirectory(prefix="ci-tool-speed-") as folder:
        bench = Bench(Path(folder), repeats=3)
        if options.cache:
            bench.cache = options.cache.resolve()
            bench.env["CI_TOOL_CACHE_DIR"] = str(bench.cache)
        bench.run(TOOL, *RUN_AT_HOST, "--flashinfer", RELEASE)
        for state in options.other_core or ("idle", "busy"):
            with keeping_a_core_busy() if state == "busy" else contextlib.nullcontext():
                print(f"The other core is {state}.", file=sys.stderr)
                unchanged, slower = run_trials(bench, options.same, options.planted)
            same += unchanged
            planted += slower
    return print_table(same, planted)


@contextlib.contextmanager
def keeping_a_core_busy():
    """Have a process sort large lists for as long as the block runs, which also competes for the caches."""
    code = "import random\nwhile True: sorted(random.random() for _ in range(1_000_000))"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            yield
        finally:
            process.kill()


def run_trials(bench, same_count, planted_count):
    """Return the trials of an unchanged copy, and those of a copy with a fixed time added to one `plan`."""
    [default_run] = bench.medians(lambda: bench.time(TOOL, *RUN_AT_HOST, "--flashinfer", RELEASE))
    print(f"The default run takes {default_run.wall:.1f} s.", file=sys.stderr)
    release = bench.cached_wheel(RELEASE)
    copy = restamp(release, f"{RELEASE}.post90").save(bench.folder)
    same = [compare(bench, copy, default_run.wall) for _ in range(same_count)]

    usual = statistics.median(trial.times[PLANTED_IN]["baseline"] for trial in same)
    edit = ("flashinfer/decode.py", r"\Z", SLOWER_PLAN.format(seconds=ADDED_SHARE * usual))
    slower = restamp(release, f"{RELEASE}.post91", [edit]).save(bench.folder)
    return same, [compare(bench, slower, default_run.wall) for _ in range(planted_count)]


def compare(bench, wheel, default_seconds):
    """Compare a wheel with the release once."""
    argv = [TOOL, "run", "--level", "host", "--compare-speed", "--flashinfer", wheel, "--baseline", RELEASE, *WORKLOADS]
    ended = subprocess.run([*argv, "--json"], cwd=bench.folder, env=bench.env, capture_output=True, text=True)
    report = json.loads(ended.stdout)
    times = {time["name"]: time for test in report["tests"] for time in test["measurements"]}
    has_other_failures = any(failure["category"] != "slowdown" for failure in report["failures"])
    if report["error"] or has_other_failures or not all(time["comparison"] for time in times.values()):
        raise SystemExit(f"a workload was not compared:\n{ended.stderr}")
    seconds = sum(step["seconds"] for step in report["steps"] if step["name"] == "speed")
    ratios = [
        "{name} {ratio:.3f} ({low:.2f} to {high:.2f}, {processes}) {result}".format(name=name, **time["comparison"])
        for name, time in times.items()
    ]
    print(f"{wheel.name}, {seconds:.0f} s: {'; '.join(ratios)}", file=sys.stderr)
    return Trial(times, seconds / default_seconds)


def print_table(same, planted):
    """Print the results beside their targets, and return the exit status."""
    false_alarms = sum(1 for trial in same if trial.named("slowdown"))
    found = sum(1 for trial in planted if trial.named("slowdown") == [PLANTED_IN])
    trials = same + planted
    longest = max(trial.cost for trial in trials)
    unclear = sum(len(trial.named("could-not-tell")) for trial in trials)
    rows = [
        ("False alarms", f"{false_alarms} of {len(same)} runs", false_alarms <= len(same) / 40),
        ("Planted slowdowns that were named alone", f"{found} of {len(planted)} runs", found >= 0.9 * len(planted)),
        ("The longest comparison", f"{longest:.1f} default runs", longest <= 4),
        ("The median comparison", f"{statistics.median(trial.cost for trial in trials):.1f} default runs", True),
        ("Could not tell", f"{unclear} of {sum(len(trial.times) for trial in trials)} workloads", True),
    ]
    for what, measured, is_met in rows:
        print(f"| {what} | {measured}{'' if is_met else ': **missed**'} |")
    return 0 if all(is_met for *_, is_met in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
