"""Renders a report as report.html."""

import math
from dataclasses import dataclass
from pathlib import Path

from ci_tool.agent.protocol import OFF_THE_SCALE
from ci_tool.report import speed, summary
from ci_tool.report.level_summary import caveat, describe_job_launches, where_seen
from ci_tool.report.model import Report, TestResult
from ci_tool.report.pages.kernels import KernelName, dtype_of, kernel_grids, kernel_of
from ci_tool.report.pages.rendering import render_template
from ci_tool.report.pages.speed import RESULT_STATES, stage_plots
from ci_tool.report.suggested_waiver import waiver_line

_TEMPLATE = Path(__file__).with_name("templates") / "run.html"
_MOST_BARS = 200
# A bar is linear up to the tolerance, which is at this percentage of its length. The rest is logarithmic.
_TOLERANCE_AT = 70
_POWERS_OF_TEN_BEYOND = 3


@dataclass(frozen=True)
class ToleranceBar:
    """The test of one kernel and dtype that came closest to its tolerance, or went furthest past it."""

    kernel: KernelName
    dtype: str
    test: TestResult
    share: float  # its error divided by the tolerance

    @property
    def length(self) -> float:
        """The bar's length, in percent."""
        within = min(self.share, 1)
        beyond = min(math.log10(max(self.share, 1)) / _POWERS_OF_TEN_BEYOND, 1)
        return round(_TOLERANCE_AT * within + (100 - _TOLERANCE_AT) * beyond, 1)


def render(report: Report) -> str:
    """Return the HTML of the whole page."""
    shares = [test.tolerance_used for test in report.tests if test.tolerance_used is not None]
    longest_step = max((step.seconds for step in report.steps), default=0)
    return render_template(
        _TEMPLATE,
        report=report,
        caveat=caveat(report),
        grids=kernel_grids(report),
        bars=_tolerance_bars(report)[:_MOST_BARS],
        tests_with_numbers=len(shares),
        tests_within_tolerance=len([share for share in shares if share <= 1]),
        tolerance_at=_TOLERANCE_AT,
        longest_step=longest_step or 1,  # the template divides by it
        speed_plots=stage_plots(report),
        result_states=RESULT_STATES,
        speed=speed,
        summary=summary,
        where_seen=where_seen,
        waiver_line=waiver_line,
        describe_job_launches=describe_job_launches,
        describe_share=_describe_share,
    )


def _tolerance_bars(report: Report) -> list[ToleranceBar]:
    """Return a bar for each file, kernel and dtype whose numbers were checked, the longest first."""
    worst: dict[tuple[str, KernelName, str], ToleranceBar] = {}
    for test in report.tests:
        if test.tolerance_used is None:
            continue
        share = abs(test.tolerance_used)
        if not math.isfinite(share):
            share = OFF_THE_SCALE
        bar = ToleranceBar(kernel=kernel_of(test.id), dtype=dtype_of(test.id), test=test, share=share)
        file = test.id.partition("::")[0]
        key = (file, bar.kernel, bar.dtype)
        if key not in worst or bar.share > worst[key].share:
            worst[key] = bar
    return sorted(worst.values(), key=lambda bar: -bar.share)


def _describe_share(share: float) -> str:
    """Word a share of the tolerance, such as "25%" or "40 times"."""
    if math.isnan(share) or share >= OFF_THE_SCALE:
        return "off the scale"
    if share <= 1:
        return f"{share:.0%}"
    if share < 10:
        return f"{math.ceil(share * 100)}%"  # rounded up, so that a failure never reads as 100%
    return f"{share:,.0f} times"
