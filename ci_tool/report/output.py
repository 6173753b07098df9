"""The output folder, which holds one run's reports and logs."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from pathlib import Path

from ci_tool.base import writing
from ci_tool.base.cache import try_lock
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.report import bug, junit, markdown
from ci_tool.report.combining import for_upstream
from ci_tool.report.model import ErrorInfo, Failure, Report
from ci_tool.report.output_files import BISECTION, REPORT_FILES, foreign_files, remove_earlier_files
from ci_tool.report.pages import run as run_page

DEFAULT = "ci-tool-out"
_LONGEST_LOG_NAME = 80
_START_OF_A_LOG_NAME = 25
# The error of a report that has no verdict yet. It is what stays in the folder if the process is killed.
_UNFINISHED = ErrorInfo(message="the run did not finish", hint="It is still going, or it was killed.")
# All checkpoints together may take this many seconds, plus this share of the run's time.
_FREE_SECONDS = 0.1
_SHARE_OF_THE_RUN = 0.03


class Output:
    """Writes reports and logs. It locks its folder until the process ends, so that two runs never mix their files.

    The work that fills the folder passes a function to `follow`, which builds the report from what is known so far.
    That is how a run that fails, is interrupted or is killed still leaves one.
    """

    def __init__(self, folder: Path | None, report: Report, inputs: Collection[Path] = ()) -> None:
        """Claim the folder, clear an earlier run's files out of it, and write `report` there.

        `inputs` are reports that the command reads. They stay even if an earlier run left them here.
        """
        self.report = report  # as it was last written
        self.current_report: Callable[[], Report] = lambda: report
        self._logs: list[str] = []
        self._bug_reports: dict[Hashable, str] = {}  # the name of each failure's file
        self._bisection_runs = 0
        self._started = time.monotonic()
        self._checkpoint_seconds = 0.0
        try:
            self._claim(folder)
            self._refuse_foreign_files()
            (self.folder / "logs").mkdir(exist_ok=True)
            (self.folder / "report.html").unlink(missing_ok=True)  # it is written last, and a signal may come first
            remove_earlier_files(self.folder, spared={path.resolve().parent for path in inputs})
            self.write(report)
        except OSError as error:
            raise CannotTest(
                f"cannot write to the output folder {self.folder}: {error.strerror}", "Choose another with --out."
            ) from error

    def follow(self, current_report: Callable[[], Report]) -> None:
        """Take the report from this function whenever it is needed before the work has ended."""
        self.current_report = current_report

    def log(self, name: str) -> Path:
        """Create an empty log, and list it in the report. It never replaces a file that ci-tool did not write."""
        stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("._") or "stage"
        if len(stem) > _LONGEST_LOG_NAME:  # its start says what the log is for, and its end which test
            stem = f"{stem[:_START_OF_A_LOG_NAME]}_{stem[_START_OF_A_LOG_NAME + 1 - _LONGEST_LOG_NAME :]}"
        path = self._new_file(f"logs/{stem}", ".log")
        self._logs.append(f"logs/{path.name}")
        # The next run removes only the logs that report.json lists.
        self._write_file("report.json", self._completed(self.current_report()).sanitised().model_dump_json(indent=2))
        return path

    def for_bisection(self, version: str) -> "Output":
        """Return a folder of its own, inside this one, for one run of a bisection."""
        self._bisection_runs += 1
        return Output(self.folder / BISECTION / f"{self._bisection_runs}-{version}", Report())

    @property
    def can_afford_a_checkpoint(self) -> bool:
        """Whether checkpoints have so far taken less than their share of the run's time."""
        return self._checkpoint_seconds < _FREE_SECONDS + _SHARE_OF_THE_RUN * (time.monotonic() - self._started)

    def checkpoint(self) -> None:
        """Write the report as it stands, without its slow HTML page."""
        started = time.process_time()
        with contextlib.suppress(OSError):  # a disk that is full now may not be at the end
            self.write(self.current_report(), page=False)
        self._checkpoint_seconds += time.process_time() - started

    def finish(self, report: Report) -> Report:
        """Write the report of work that has ended, and return it as it was written."""
        self.follow(lambda: report)
        return self.write(report)

    def write(self, report: Report, *, page: bool = True) -> Report:
        """Write a report in each of its forms. Return it with the names of its logs and bug reports."""
        self.report = self._completed(report)
        masked = self.report.sanitised()
        self._write_file("report.json", masked.model_dump_json(indent=2))
        self._write_file("report.md", markdown.render(masked))
        self._write_file("junit.xml", junit.render(masked))
        for failure in masked.failures:
            if failure.bug_report:
                self._write_file(failure.bug_report, bug.render(for_upstream(failure), masked))
        if page:
            self._write_file("report.html", run_page.render(masked))
        return self.report

    def _claim(self, named: Path | None) -> None:
        """Lock the named folder, or else the first default one that no other run holds."""
        choices = [named] if named else map(Path, _numbered(DEFAULT))
        for choice in choices:
            self.folder = choice
            self.folder.mkdir(parents=True, exist_ok=True)
            if try_lock(os.open(self.folder, os.O_RDONLY)):
                return
        raise UsageError(f"another run is writing to {named}", "Give each run its own --out.")

    def _refuse_foreign_files(self) -> None:
        foreign = foreign_files(self.folder)
        if not foreign:
            return
        for name in REPORT_FILES.keys() - foreign:  # an earlier run's pass must not stay behind
            (self.folder / name).unlink(missing_ok=True)
        raise UsageError(
            f"the output folder {self.folder} holds {', '.join(foreign)}, which ci-tool did not write",
            "Choose another folder with --out, or move those files away.",
        )

    def _completed(self, report: Report) -> Report:
        """Return a copy of the report with what only this folder knows: the names of its files."""
        warnings = [
            f"The tests wrote their own {name} into {self.folder}, so ci-tool's is ci-tool-{name}."
            for name in foreign_files(self.folder)
        ]
        update: dict[str, object] = {
            "logs": list(self._logs),
            "warnings": list(dict.fromkeys([*report.warnings, *warnings])),
            "failures": [self._with_bug_report(failure, report) for failure in report.failures],
        }
        if report.verdict == "error" and report.error is None:
            update["error"] = _UNFINISHED
        return report.model_copy(update=update)

    def _with_bug_report(self, failure: Failure, report: Report) -> Failure:
        """Give a failure that can be reported upstream a file, which stays the same each time that it is written."""
        if not bug.is_reportable(failure, report):
            return failure
        key = (failure.cause, failure.level, failure.blocking)
        if key not in self._bug_reports:
            self._bug_reports[key] = self._new_file("bug-report", ".md").name
        return failure.model_copy(update={"bug_report": self._bug_reports[key]})

    def _new_file(self, stem: str, suffix: str) -> Path:
        paths = (self.folder / f"{name}{suffix}" for name in _numbered(stem))
        path = next(path for path in paths if not os.path.lexists(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return path

    def _write_file(self, name: str, text: str) -> None:
        """Write one file. If the tests took its name it gets the prefix `ci-tool-`, or is dropped if that is taken."""
        path = self.folder / name
        if name in REPORT_FILES and writing.is_foreign(path, REPORT_FILES[name]):
            path = self.folder / f"ci-tool-{name}"
            if writing.is_foreign(path, REPORT_FILES[name]):
                return
        writing.write_whole(path, text.rstrip("\n").encode() + b"\n")


def _numbered(name: str) -> Iterator[str]:
    """Yield `name`, `name-2`, `name-3` and so on."""
    yield name
    for number in itertools.count(2):
        yield f"{name}-{number}"
