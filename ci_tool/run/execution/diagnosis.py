"""Triages what a job printed or raised, and corrects the result with what the run knows and no log shows."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ci_tool.base.involvement import involves_flashinfer
from ci_tool.base.levels import Level
from ci_tool.base.resources import SUITES
from ci_tool.base.suites import IMPORTS
from ci_tool.run.jobs import TestJob
from ci_tool.triage.engine import diagnose, diagnose_files
from ci_tool.triage.finding import Finding
from ci_tool.triage.rules.loading import Rules

# The advice for each category that the emulator itself could cause.
_UNPROVEN_ON_THE_EMULATOR = {
    "numerical-mismatch": "These numbers came from the emulator. They are FlashInfer's fault if a baseline passes on "
    "it too, so name a good version with --baseline, or run the test on a GPU.",
    "timeout": "The emulator is thousands of times slower than a GPU. Make the test smaller, or raise its time limit.",
}
_IMPORTS_SUITE = f"{SUITES / IMPORTS}/"
_CANNOT_BE_IMPORTED = (
    "A part of this wheel cannot be imported with this Python and the packages that it asks for. "
    "Report it to FlashInfer, and stay on the previous version."
)
_NO_KERNEL_RAN = "No kernel ran, so FlashInfer did not compute these numbers. Look at the test's own arithmetic."
_CUBIN_RULES = ("cubin-download", "cubin-not-stored")
# These two replace the rules' advice to give --prebuilt, where that would not help.
_NO_CUBINS_ON_THE_EMULATOR = (
    "This test needs a cubin, which is machine code that the emulator cannot run. "
    "Run it at --level host or gpu, with --prebuilt."
)
_NOT_AMONG_THE_PREBUILT = (
    "--prebuilt has installed flashinfer-cubin, but FlashInfer did not find this file there. "
    "Let it reach the cubins' server, and leave FLASHINFER_NO_DOWNLOAD unset."
)
_DOWNLOADS_ARE_OFF = "Artifact not found locally"
# The kernels that a test launched tell two such failures apart better than the test's name does.
_CATEGORIES_OF_A_KERNEL = ("numerical-mismatch", "illegal-memory-access")


class Diagnoser:
    """Triage for one process of a job."""

    def __init__(
        self, job: TestJob, level: Level, rules: Rules, wrapper_errors: Iterable[str], *, has_prebuilt: bool = False
    ) -> None:
        """`wrapper_errors` are the tracebacks of the attention wrappers' `run`. More may be added while it runs."""
        self._job = job
        self._level = level
        self._rules = rules
        self._has_prebuilt = has_prebuilt
        self._wrapper_errors = wrapper_errors
        self._is_caller_blameless = job.kind == "built-in"
        self._triage = functools.lru_cache(maxsize=256)(self._triage_text)  # a test's subtests often fail alike

    def of_text(self, text: str, kernels: Sequence[str] = ()) -> Finding:
        """Return the cause in a traceback or an output. `kernels` are those that the failing test launched."""
        finding = self._correct(self._triage(text))
        if kernels and finding.site is not None and finding.category in _CATEGORIES_OF_A_KERNEL:
            return replace(finding, site=", ".join(kernels))
        return finding

    def of_files(self, paths: Sequence[Path], ending: str) -> Finding:
        """Return the cause in some logs. `ending` says how their process ended, and is the evidence of last resort."""
        finding = diagnose_files(paths, ending, blameless_caller=self._is_caller_blameless, rules=self._rules)
        return self._correct(finding)

    def is_consequence(self, finding: Finding) -> bool:
        """Whether it says only that another process has failed, as a client's refused connection does."""
        return self._rules.matcher.is_bare_consequence(finding.evidence.encode(errors="replace"))

    def _triage_text(self, text: str) -> Finding:
        finding = diagnose(text.splitlines(), blameless_caller=self._is_caller_blameless, rules=self._rules)
        # That suite does nothing but import, so any error in FlashInfer's code is FlashInfer's.
        is_a_failed_import = self._is_caller_blameless and _IMPORTS_SUITE in text
        if is_a_failed_import and finding.owner == "unknown" and involves_flashinfer("", finding.frame, text):
            return replace(finding, owner="upstream", advice=_CANNOT_BE_IMPORTED)
        return finding

    def _correct(self, finding: Finding) -> Finding:
        upstreams_mismatch = self._as_upstreams_mismatch(finding)
        if upstreams_mismatch:
            return upstreams_mismatch
        if finding.rule in _CUBIN_RULES:
            return self._for_a_missing_cubin(finding)
        # Where no kernel runs, a built-in suite compares only what FlashInfer computes in plain torch.
        if finding.category == "numerical-mismatch" and not self._level.computes and not self._is_caller_blameless:
            return replace(finding, owner="unknown" if finding.is_guess else "caller", advice=_NO_KERNEL_RAN)
        if self._level.emulates and finding.category in _UNPROVEN_ON_THE_EMULATOR:
            return replace(finding, owner="unknown", advice=_UNPROVEN_ON_THE_EMULATOR[finding.category])
        return finding

    def _for_a_missing_cubin(self, finding: Finding) -> Finding:
        """Return the finding with advice that can be followed in this run, and that suggests no hopeless retry."""
        if _DOWNLOADS_ARE_OFF in finding.evidence:
            finding = replace(finding, retry=False)
        if self._level.emulates:
            return replace(finding, advice=_NO_CUBINS_ON_THE_EMULATOR, retry=False)
        if self._has_prebuilt:
            return replace(finding, advice=_NOT_AMONG_THE_PREBUILT)
        return finding

    def _as_upstreams_mismatch(self, finding: Finding) -> Finding | None:
        """Return a better finding for a dtype mismatch that a server has caught and logged, if it is FlashInfer's.

        The log lacks the dtypes that `plan` was given, so triage blames the caller. The agent's traceback has them.
        """
        if self._job.kind != "command" or finding.category != "plan-dtype-mismatch" or finding.owner != "caller":
            return None
        same_errors = [
            error
            for error in map(self._triage, self._wrapper_errors)
            if error.category == finding.category and error.evidence in finding.evidence
        ]
        if same_errors and all(error.owner == "upstream" for error in same_errors):
            return same_errors[0]
        return None
