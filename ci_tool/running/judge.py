"""Internal. Turns how a stage ended into tests, causes and warnings."""

import dataclasses
import functools
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import CannotTest
from ..plugin.limits import NO_DEVICE
from ..report.model import Report, StageInfo, TestResult
from ..triage.engine import UNKNOWN, Finding, diagnose, read_log
from .causes import Causes
from .process import describe_exit
from .stages import Stage
from .watch import Watch

_NO_TESTS_COLLECTED = 5  # pytest's exit status


class Judge:
    def __init__(self, stage: Stage, level: str, watch: Watch, log: Path, report: Report, causes: Causes) -> None:
        self._stage, self._level, self._watch, self._log = stage, level, watch, log
        self._report, self._causes = report, causes
        self._named_logs: Sequence[Path] = ()
        self._tests: list[TestResult] = []
        self._failed = False

    def record_tests(self, named_logs: Sequence[Path]) -> None:
        self._named_logs = named_logs
        for absolute, result in self._watch.results.items():
            test = self._add(TestResult(id=self._stage.test_id(absolute), stage=self._stage.name, **vars(result)))
            if result.outcome == "failed":
                finding = self._diagnose((result.detail or "").splitlines())
                # A client's test sees only that its server is gone.
                self._fail(test, (finding.category == UNKNOWN and self._logged_cause) or finding)

    def conclude(self, status: int | None, seconds: float) -> CannotTest | None:
        """Account for the exit status, which is None after a time limit. Returns why there is no verdict, if so."""
        found_nothing = self._watch.ran_pytest and status == _NO_TESTS_COLLECTED
        if status is None or self._watch.running:
            self._blame_sudden_end(status, seconds)
        elif self._stage.kind == "command" and status == 0 and not self._watch.ran_pytest:
            self._add_command(seconds).outcome = "passed"
        elif status != 0 and not self._failed and not found_nothing:
            self._blame_exit(status, seconds)

        if self._stage.kind == "command":
            # pytest's own output may quote errors that its tests expected.
            other = self._logged_cause if self._watch.ran_pytest or status != 0 else self._diagnose_logs("")
            if other and other.category not in (UNKNOWN, *(failure.category for failure in self._report.failures)):
                opening = "The command succeeded, yet its logs" if status == 0 else "The command's logs also"
                self._report.warnings.append(f"{opening} show {other.category}: {other.evidence}")
        return None if self._failed else self._no_verdict(status)

    @functools.cached_property
    def _logged_cause(self) -> Finding | None:
        """What the named log files show, if a rule knows it."""
        finding = self._diagnose(itertools.chain(*map(read_log, self._named_logs)))
        return None if finding.category == UNKNOWN else finding

    def check_kernels(self, info: StageInfo, *, required: bool) -> None:
        name = self._stage.name
        if not info.recorder_reached:
            fact = f"The recorder did not reach stage {name}, so nothing shows that it used this FlashInfer."
        elif info.kernel_launches or self._failed:
            return
        elif not info.flashinfer_imported:
            fact = f"Stage {name} never imported FlashInfer, and launched no kernel."
        else:
            fact = f"Stage {name} launched no kernel."
        self._report.warnings.append(fact)
        if required and not self._failed:
            advice = "Look for a silent fallback to plain torch or to another backend."
            ours = self._stage.kind == "built-in"
            self._fail(None, Finding("no-kernel-launched", "upstream" if ours else "caller", fact, advice, (fact,)))

    def _blame_sudden_end(self, status: int | None, seconds: float) -> None:
        if status is None:
            limit = self._watch.describe_limit()
            waited_for_a_server = self._stage.kind == "command" and not self._watch.ran_pytest
            finding = self._diagnose_logs(limit) if waited_for_a_server else self._diagnose([f"ci-tool: {limit}"])
            finding = self._logged_cause or finding
        else:
            finding = self._diagnose_logs(f"the process {describe_exit(status)} in the middle of a test")
        running = {self._stage.test_id(test): start for test, start in self._watch.running.items()}
        for test in self._tests:
            if test.id in running:
                test.seconds = time.monotonic() - running[test.id]
                self._fail(test, finding)
        if not running:
            self._fail(self._add_command(seconds) if self._stage.kind == "command" else None, finding)

    def _blame_exit(self, status: int, seconds: float) -> None:
        """The process failed and no test did."""
        is_command = self._stage.kind == "command"
        finding = self._diagnose_logs(f"{'the command' if is_command else 'pytest'} {describe_exit(status)}")
        if self._is_host_limit(finding):
            test = self._add_command(seconds)
            test.outcome, test.detail = "needs-gpu", finding.evidence
        elif is_command:
            self._fail(self._add_command(seconds), finding)
        elif finding.category != UNKNOWN or finding.is_exception:  # a conftest did not import, or pytest crashed
            self._fail(None, finding)

    def _is_host_limit(self, finding: Finding) -> bool:
        about_values = finding.category == "numerical-mismatch" or (
            finding.category == UNKNOWN
            and (not finding.is_exception or finding.evidence.startswith("AssertionError"))
            and not (finding.frame or "").startswith("flashinfer/")
        )
        limited = bool(NO_DEVICE.search(finding.evidence)) or (about_values and self._watch.read_uncomputed)
        return self._level == "host" and limited

    def _no_verdict(self, status: int | None) -> CannotTest | None:
        name, counts = self._stage.name, Counter(test.outcome for test in self._tests)
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        if counts["needs-gpu"] and (status != 0 or not counts["passed"] or self._has_blind_spot()):
            reason = next(test.detail for test in reversed(self._tests) if test.outcome == "needs-gpu")
            return CannotTest(f"stage {name} needs a GPU ({outcomes}): {reason}", "Run it at --level gpu.")
        hint = f"Read {self._log}."
        if not counts["passed"]:
            said = next((line.strip() for line in read_log(self._log) if line.startswith("ERROR: ")), None)
            why = "".join(f" ({test.detail})" for test in self._tests[:1] if test.detail)
            return CannotTest(f"no test ran in stage {name}: {outcomes or said or 'none was collected'}{why}", hint)
        if counts["not-run"] or status != 0:
            return CannotTest(f"stage {name} did not end cleanly: {outcomes}, exit status {status}", hint)
        return None

    def _has_blind_spot(self) -> bool:
        """Whether the recorder could follow no case of some built-in test, which leaves a whole feature unseen."""
        limited, passed = (
            {test.id.partition("[")[0] for test in self._tests if test.outcome == outcome}
            for outcome in ("needs-gpu", "passed")
        )
        return self._stage.kind == "built-in" and bool(limited - passed)

    def _diagnose(self, lines: Iterable[str]) -> Finding:
        finding = diagnose(lines, blameless_caller=self._stage.kind == "built-in")
        if (finding.category, finding.owner) == ("plan-dtype-mismatch", "caller") and self._stage.kind == "command":
            seen = [diagnose(text.splitlines()) for text in self._watch.run_errors]
            same = [one for one in seen if one.category == finding.category and one.evidence in finding.evidence]
            if same and all(one.owner == "upstream" for one in same):
                return same[0]
        if finding.category == "numerical-mismatch" and self._level == "host":
            advice = "No kernel ran, so FlashInfer did not compute these numbers. Look at the test's own arithmetic."
            return dataclasses.replace(finding, owner="caller", advice=advice)
        return finding

    def _diagnose_logs(self, ending: str) -> Finding:
        own = itertools.islice(read_log(self._log), 1, None)  # the first line repeats the command
        # A server's log holds the cause, and the script's own output only its consequence.
        return self._diagnose(itertools.chain(*map(read_log, self._named_logs), own, [f"ci-tool: {ending}"]))

    def _add(self, test: TestResult) -> TestResult:
        self._tests.append(test)
        self._report.tests.append(test)
        return test

    def _add_command(self, seconds: float) -> TestResult:
        """A test that stands for the stage's whole process."""
        return self._add(TestResult(id=self._stage.name, stage=self._stage.name, outcome="not-run", seconds=seconds))

    def _fail(self, test: TestResult | None, finding: Finding) -> None:
        self._failed = True
        if test:
            test.outcome, test.detail = "failed", finding.evidence
        self._causes.add(finding, self._stage, test.id if test else None)
