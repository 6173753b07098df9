"""Internal. Follows one stage through the recorder's events while it runs."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from ..report.model import Outcome
from .session import Events
from .unwatched import Unwatched

# Building a kernel is not a hang, but a build that waits for a lock would never end.
_BUILD_LIMIT = 3600


@dataclass
class Result:
    outcome: Outcome = "not-run"
    seconds: float = 0.0
    detail: str | None = None


class Watch:
    def __init__(self, events: Events, time_limit: float | None, unwatched: Unwatched) -> None:
        self.events = events
        self.time_limit = time_limit
        self.unwatched = unwatched
        self.processes: set[int] = set()
        self.run_errors: deque[str] = deque(maxlen=20)  # raised by a wrapper's `run`, and perhaps caught
        self.results: dict[str, Result] = {}
        self.running: dict[str, float] = {}  # when each began
        self.imports: set[str | None] = set()
        self.modules: set[str] = set()
        self.ran_pytest = self.read_uncomputed = False
        self.building: list[str] = []
        self._quiet_since = self._build_started = time.monotonic()

    def update(self) -> bool:
        """Take in new events. Returns whether the stage is still within its time limit."""
        now = time.monotonic()
        for event in self.events.read():
            self._take(event, now)
        self.unwatched.scan(self.processes)
        if self.building:
            return now - self._build_started <= _BUILD_LIMIT
        return self.time_limit is None or now - self._quiet_since <= self.time_limit

    def describe_limit(self) -> str:
        if self.building:
            return f"the build of {self.building[-1]} timed out after {_BUILD_LIMIT} s"
        return f"{'the test' if self.running else 'the process'} timed out after {self.time_limit:g} s"

    def done(self) -> int:
        return sum(result.outcome != "not-run" for result in self.results.values())

    def _take(self, event: dict[str, Any], now: float) -> None:
        match event["kind"]:
            case "process":
                self.processes.add(event["pid"])
            case "run-error":
                self.run_errors.append(event["text"])
            case "import":
                self.imports.add(event["file"])
            case "module":
                self.modules.add(event["name"])
            case "uncomputed-read":
                self.read_uncomputed = True
            case "build-start":
                self._build_started = self._build_started if self.building else now
                self.building.append(event["name"])
            case "build-end":
                self.building = self.building[:-1]
                if not self.building:
                    self._quiet_since = min(now, self._quiet_since + now - self._build_started)
            case "collected":
                self.ran_pytest, self._quiet_since = True, now
                for test in event["ids"]:
                    self.results.setdefault(test, Result())
            case "test-start":
                self.running[event["id"]] = self._quiet_since = now
            case "test":
                self.running.pop(event["id"], None)
                self._quiet_since = now
                earlier = self.results.get(event["id"])
                if earlier is None or earlier.outcome != "failed":  # a second run of a test does not undo a failure
                    self.results[event["id"]] = Result(event["outcome"], event["seconds"], event["detail"])
