"""Measures for how many of the built-in test functions a script can be made that runs through on a healthy wheel.

It takes each function's first passing case at the host level. With no failure to end in, a script has all of the
case's calls of FlashInfer, so it is longer than that of a bug report. It exits with 1 below the target.
"""

import argparse
import math
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ci_tool.base.progress import Progress
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.report.model import Report
from ci_tool.report.output import Output
from ci_tool.run.context import open_context
from ci_tool.run.prepare import install, prepare_target, resolve
from ci_tool.run.request import RunRequest, TestOptions
from ci_tool.run.rounds import Round
from ci_tool.run.scripts.drafts import NoScript, drafts_from
from ci_tool.run.scripts.making import ScriptMaker
from ci_tool.run.test_id import function_of

TARGET = 0.8


def first_passing_cases(run):
    """Return one case of each test function that has passed in a job."""
    cases = {}
    for test in run.with_outcome("passed"):
        cases.setdefault(function_of(test), test)
    return cases.values()


def passing_script(maker, job, case):
    """Return the first script for a case that passes. Raise NoScript if none does."""
    for draft in drafts_from(maker.steps_of(job, case)):
        result = maker.try_script(draft, job, maker.candidate)
        if result.outcome == "passed":
            return draft
    raise NoScript(f"It ends as {result.outcome}: {result.detail}")


def survey(request, folder):
    """Yield each case's id, with its script or else the reason why it has none."""
    output = Output(folder, Report())
    with open_context(request, output, Progress(), warn=print) as context:
        resolution = resolve(context, request.wheel, log=output.log("install"), on_facts=lambda _: None)
        installation = install(context, resolution)
        prepared = prepare_target(context, installation, log_name="probe", on_import=lambda _: None, warn=print)
        round_ = Round(context, prepared, resolution.wheel.version)
        round_.run_jobs()
        maker = ScriptMaker(round_.runner, round_.runner, deadline=math.inf)
        for run in round_.runs:
            for case in first_passing_cases(run):
                try:
                    yield run.name_of(case), passing_script(maker, run.job, case)
                except NoScript as obstacle:
                    yield run.name_of(case), obstacle


def main():
    """Print the cases without a script, and the totals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flashinfer", default="0.6.18")
    parser.add_argument("--arch", default="10.0a")
    parser.add_argument("--suite", action="append")
    parser.add_argument("--show", action="store_true", help="print each script")
    options = parser.parse_args()
    tests = TestOptions(level="host", arch=options.arch, suites=tuple(options.suite or ["all"]))
    lengths = []
    missing = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case, found in survey(RunRequest(WheelOptions(flashinfer=options.flashinfer), tests), Path(folder)):
            if isinstance(found, NoScript):
                missing[case.partition("/")[0]] += 1
                print(f"{case}: {found}", flush=True)
                continue
            lengths.append(found.line_count)
            if options.show:
                print(f"# {case}\n{found.code}\n", flush=True)
    total = len(lengths) + missing.total()
    ninth_decile = statistics.quantiles(lengths, n=10, method="inclusive")[-1]
    print(f"{len(lengths)} of {total} functions have a script. Those without one, by suite: {dict(missing)}")
    print(f"Lines: median {statistics.median(lengths):g}, 90th percentile {ninth_decile:.0f}, most {max(lengths)}")
    return int(len(lengths) < TARGET * total)


if __name__ == "__main__":
    sys.exit(main())
