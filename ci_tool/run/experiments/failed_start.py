"""For a wheel that cannot be installed or imported, finds out whether the baseline can."""

from dataclasses import dataclass, replace

from ci_tool.base.errors import CiToolError, ImportFailure, SetupFailure
from ci_tool.report.model import Comparison, Script
from ci_tool.run.cause_ids import start_cause
from ci_tool.run.experiments.baseline import Baseline, BaselineFacts, BaselineSource, UnusableBaseline
from ci_tool.run.request import RunRequest


@dataclass(frozen=True)
class FailedStart:
    """A failure before any test ran, and what the baseline has shown about it."""

    error: SetupFailure
    request: RunRequest  # of the part of the run that failed, for the command that reproduces it
    owner: str  # this and `advice` are the error's own, unless the baseline shows better
    advice: str
    comparison: Comparison | None = None
    note: str | None = None  # how the comparison came about, or why there is none
    baseline: BaselineFacts | None = None  # the wheel that it was compared with

    @classmethod
    def of(cls, error: SetupFailure, request: RunRequest) -> "FailedStart":
        """Return the failure as it stands before any comparison."""
        return cls(error, request, error.owner, error.hint)

    @property
    def script(self) -> Script | None:
        """The script for its bug report. The probes of both wheels have already tried it."""
        if not isinstance(self.error, ImportFailure) or self.comparison != "regression" or self.baseline is None:
            return None
        return Script(code="import flashinfer", baseline=self.baseline.wheel.version)

    def is_same_as(self, other: BaseException) -> bool:
        """Whether another error has this failure's cause."""
        return isinstance(other, SetupFailure) and start_cause(other) == start_cause(self.error)


def compare_start(failure: FailedStart, source: BaselineSource) -> FailedStart:
    """Install and import the baseline, and return the failure with what that shows."""
    baseline = source.prepare()
    if isinstance(baseline, UnusableBaseline):
        if baseline.facts is None or not failure.is_same_as(baseline.error):
            return replace(failure, note=baseline.note)
        note = f"The baseline {baseline.facts.wheel.version} fails in the same way."
        return replace(failure, comparison="pre-existing", note=note, baseline=baseline.facts)

    note = f"The baseline {baseline.facts.wheel.version} installs and imports."
    regression = replace(failure, comparison="regression", note=note, baseline=baseline.facts)
    if _is_caused_by_packages(failure, baseline, source):
        return replace(regression, owner="environment", advice=baseline.facts.packages_advice)
    return regression


def _is_caused_by_packages(failure: FailedStart, baseline: Baseline, source: BaselineSource) -> bool:
    """Whether the baseline's code fails in the same way once it is given the candidate's packages."""
    try:
        source.with_the_candidates_packages(baseline)
    except (CiToolError, OSError) as error:
        return failure.is_same_as(error)
    return False
