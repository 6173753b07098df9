"""Internal. Groups findings into the report's failures, each with a command that reproduces it."""

import shlex

from .. import redact
from ..index.spec import parse_spec
from ..options import RunOptions
from ..report.model import Failure, Report
from ..triage.engine import Finding
from .stages import Stage


class Causes:
    def __init__(self, report: Report, options: RunOptions) -> None:
        self._report = report
        self._options = options
        self._known: dict[tuple[str, ...], Failure] = {}

    def add(self, finding: Finding, stage: Stage, test: str | None) -> None:
        if finding.cause not in self._known:
            self._known[finding.cause] = Failure(
                category=finding.category,
                owner=finding.owner,
                evidence=finding.evidence,
                advice=finding.advice,
                frame=finding.frame,
                repro=self.repro(stage, test),
            )
            self._report.failures.append(self._known[finding.cause])
        if test:
            self._known[finding.cause].tests.append(test)

    def repro(self, stage: Stage | None = None, test: str | None = None) -> str:
        """The run again, on the exact version that was found, and with only the given test or stage."""
        options, wheel, report = self._options, self._options.wheel, self._report
        spec = wheel.flashinfer
        if "://" in spec:
            spec = redact.url(spec)
        elif report.candidate and parse_spec(spec).kind not in ("installed", "wheel", "pinned"):
            spec = report.candidate.version
        values = [
            ("--flashinfer", spec),
            ("--index-url", wheel.index_url and redact.url(wheel.index_url)),
            ("--level", report.level or (options.level != "auto" and options.level)),
            ("--arch", report.arch if report.level == "host" else None),
            ("--project", wheel.project),
            ("--python", wheel.python),
            ("--torch", wheel.torch),
            ("--torch-index-url", wheel.torch_index_url and redact.url(wheel.torch_index_url)),
            *(("--with", extra) for extra in wheel.extra),
            *(("--requirements", path) for path in wheel.requirements),
            *(("--constraints", path) for path in wheel.constraints),
            ("--test-timeout", options.test_timeout and f"{options.test_timeout:g}"),
        ]
        flags = {"--layer": wheel.layer, "--offline": wheel.offline, "--require-kernels": options.require_kernels}
        if stage and stage.kind == "command":
            values += [("--log", pattern) for pattern in options.logs]
        elif stage:
            values.append(("--suite", test or stage.name))
        words = ["ci-tool", "run", *(str(word) for pair in values if pair[1] for word in pair)]
        words += [flag for flag, given in flags.items() if given]
        return shlex.join(words + (["--", *stage.arguments] if stage and stage.kind == "command" else []))
