"""Internal. The output folder: one run's reports and logs."""

import contextlib
import itertools
import json
import os
import re
from pathlib import Path

from ..envs.cache import try_lock
from ..errors import CannotTest, UsageError
from . import junit, markdown
from .model import Report

DEFAULT = "ci-tool-out"
_LOG_NAME = re.compile(r"logs/[\w.-]+\.log")


class Output:
    """Holds the folder until the process ends, so that two runs never mix their files."""

    def __init__(self, folder: Path | None, report: Report) -> None:
        self._report = report
        defaults = (Path(DEFAULT + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
        try:
            for self.folder in [folder] if folder else defaults:
                (self.folder / "logs").mkdir(parents=True, exist_ok=True)
                if try_lock(os.open(self.folder, os.O_RDONLY)):
                    break
            else:
                raise UsageError(f"another run is writing to {folder}", "Give each run its own --out.")
            self._remove_earlier_logs()
            self.write()
        except OSError as error:
            raise CannotTest(
                f"cannot write to the output folder {self.folder}: {error.strerror}", "Choose another with --out."
            ) from error

    def log(self, name: str) -> Path:
        """A new, empty log. It never replaces a file that this tool did not write."""
        stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("._")[-80:] or "stage"
        paths = (self.folder / f"logs/{stem}{f'-{number}' if number > 1 else ''}.log" for number in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        path.touch()
        self._report.logs.append(f"logs/{path.name}")
        self._replace("report.json", self._report.sanitised().model_dump_json(indent=2))
        return path

    def write(self) -> None:
        report = self._report.sanitised()
        self._replace("report.json", report.model_dump_json(indent=2))
        self._replace("report.md", markdown.render(report))
        self._replace("junit.xml", junit.render(report))

    def _replace(self, name: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)  # a command may have removed it
        partial = self.folder / f".{name}.tmp"
        partial.write_text(text.rstrip("\n") + "\n", encoding="utf-8")
        partial.replace(self.folder / name)

    def _remove_earlier_logs(self) -> None:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            for name in filter(_LOG_NAME.fullmatch, json.loads((self.folder / "report.json").read_bytes())["logs"]):
                (self.folder / name).unlink(missing_ok=True)
