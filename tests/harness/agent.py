"""Runs Python with the agent in it, but without torch, a wheel or an environment."""

import os
import subprocess
import sys
from dataclasses import dataclass

from ci_tool.agent.protocol import EnvVar, Execution, TestSelection
from ci_tool.run.execution.event_folder import EventFolder
from ci_tool.run.target import PYTEST_PLUGIN

from .tool import ROOT

# It plays the part of torch, under the name of a library whose code the agent does not follow either.
FAKE_SCIPY = """
import math
from ci_tool_plugin import uncomputed_reads
from ci_tool_plugin.needs_gpu import reads
from ci_tool_plugin.needs_gpu.errors import NeedsGpu
def largest():
    uncomputed_reads.note_read("largest", ())
    return math.nan
def launch():
    reads.note(reads.unchecked_calls, "launch")
def elapsed_time():
    raise NeedsGpu("no timing")
"""


@dataclass
class AgentRun:
    """How one command ended, and what it reported."""

    status: int
    output: str
    events: list

    def of_kind(self, kind):
        """Return the events of one kind."""
        return [event for event in self.events if event["kind"] == kind]


class Agent:
    """A working folder with FAKE_SCIPY, and an event folder that selects every test."""

    def __init__(self, folder):
        self.work = folder / "work"
        self.work.mkdir()
        (self.work / "scipy.py").write_text(FAKE_SCIPY)
        (folder / "events").mkdir()
        self.events = EventFolder(folder / "events")
        self.select()

    def select(self, **changes):
        """Change which tests pytest is to run."""
        everything = TestSelection(only=None, without=[], keywords=None, share_index=1, share_count=1, dealt={})
        self.events.select_tests(everything | changes)

    def python(self, *arguments, execution=Execution.RECORD, **variables):
        """Run Python in the working folder. Further keywords are environment variables."""
        dropped = ("CI_TOOL_", "PYTEST_", "PYTHONDONTWRITEBYTECODE")
        env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        env |= {
            EnvVar.EVENTS: str(self.events.path),
            EnvVar.EXECUTION: execution.value,
            "PYTHONPATH": str(ROOT / "ci_tool/agent/startup"),
            "PYTEST_PLUGINS": PYTEST_PLUGIN,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        argv = [sys.executable, *arguments]
        process = subprocess.run(argv, cwd=self.work, env=env | variables, capture_output=True, text=True, timeout=120)
        return AgentRun(process.returncode, process.stdout + process.stderr, self.events.read_new())
