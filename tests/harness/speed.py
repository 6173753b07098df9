"""Tiny wheels whose functions take a stated time, so that no test of --compare-speed depends on the machine's."""

from . import wheels

# A call takes microseconds, and adds whole seconds to the agent's stopwatch.
_CODE = """
import os
from ci_tool_plugin.timing.stopwatch import stopwatch
def plan(): stopwatch.add({plan})
def run(): stopwatch.add({run})
"""
TESTS = """
import flashinfer
def test_decode(timed):
    timed("plan", flashinfer.plan)
    timed("run", flashinfer.run)
def test_untimed(): flashinfer.run()
"""


def wheel(version, *, plan="1", run="1", code="", **options):
    """Return a wheel whose `plan` and `run` take as many seconds as these expressions give."""
    return wheels.flashinfer(version, _CODE.format(plan=plan, run=run) + code, **options)


def results(report):
    """Return what the comparison of each workload has shown, by the workload's name."""
    measurements = [measurement for test in report["tests"] for measurement in test["measurements"]]
    return {each["name"]: each["comparison"] and each["comparison"]["result"] for each in measurements}
