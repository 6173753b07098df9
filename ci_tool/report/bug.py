"""Words one upstream regression as a bug report, ready to paste into FlashInfer's tracker."""

from ci_tool.base.text import plural, shorten
from ci_tool.report import speed, summary
from ci_tool.report.level_summary import NOT_RUN
from ci_tool.report.markdown import as_text, code_block, details, evidence_block, fact_list, slowdown_table
from ci_tool.report.model import Failure, Measurement, Report, Script, WheelInfo, level_named

_MOST_TESTS = 10
_LONGEST_EVIDENCE_IN_TITLE = 120
_ON_A_BAD_ADDRESS = (
    "The emulator checks each address against its tensor, and a GPU does not. There, it may take "
    "`PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer python repro.py` to show the fault."
)


def is_reportable(failure: Failure, report: Report) -> bool:
    """Return whether the failure is FlashInfer's, and a baseline has shown that it is new."""
    return failure.owner == "upstream" and failure.comparison == "regression" and report.baseline is not None


def render(failure: Failure, report: Report) -> str:
    """Return the Markdown of the bug report for a failure that `is_reportable`."""
    assert report.candidate
    bad = report.candidate
    good = _baseline_of(failure, report)
    title = f"Regression in {bad.version}: {shorten(failure.evidence, _LONGEST_EVIDENCE_IN_TITLE)}"
    lines = [f"# {as_text(title)}", "", as_text(_opening(failure, good=good, bad=bad)), "", evidence_block(failure), ""]
    if failure.stack:
        lines += [details("Stack", failure.stack.splitlines()), ""]

    bad_label, good_label = "Fails", "Works"
    if failure.measurement:
        bad_label, good_label = "Slower", "Baseline"
        method = _method(failure, failure.measurement)
        lines += ["## Measurement", "", as_text(method), "", slowdown_table(failure, report), ""]

    lines += ["## Versions", ""]
    lines += [f"- **{bad_label}:** {_describe_wheel(bad)}", f"- **{good_label}:** {_describe_wheel(good)}"]
    changes = summary.changes(report) if good == report.baseline else []
    # A bisection has narrowed the changes down to two neighbouring wheels.
    lines.append(fact_list(summary.bisection(failure.bisection) or changes))

    lines += ["", "## Environment", "", *_environment_lines(failure, report)]
    lines += ["", "## To reproduce", "", *_script_lines(failure, bad)]
    lines += [f"With ci-tool {report.tool_version}:", "", code_block(failure.repro, "sh")]
    if failure.tests:
        lines += ["", details("Tests", _first_tests(failure.tests))]
    return "\n".join(lines)


def _baseline_of(failure: Failure, report: Report) -> WheelInfo:
    """Return the wheel that does not have the failure. A merged report describes only one of its parts' baselines."""
    assert report.baseline
    if failure.measurement and report.baseline_of(failure.measurement) != report.baseline.version:
        return WheelInfo(version=report.baseline_of(failure.measurement), url="")
    return report.baseline


def _script_lines(failure: Failure, bad: WheelInfo) -> list[str]:
    """Return the script with what is known about it, or else the reason why there is none."""
    script = failure.script
    if script is None:
        return ["There is no standalone script. ci-tool makes one only from a built-in case, at the end of a run.", ""]
    if script.code is None:
        return [as_text(f"There is no standalone script. {script.obstacle}"), ""]
    lines = [as_text(_what_was_confirmed(script, bad)), "", code_block(script.code, "python"), ""]
    if failure.category == "illegal-memory-access" and level_named(script.level).emulates:
        lines += [_ON_A_BAD_ADDRESS, ""]
    return lines


def _what_was_confirmed(script: Script, bad: WheelInfo) -> str:
    if script.test is None:
        return f"This import failed on {bad.version} and worked on {script.baseline}, before any test ran."
    text = (
        f"This script was made from the case {script.test}, and needs only torch and FlashInfer. "
        f"ci-tool ran it {_where_it_ran(script)}. "
        f"It failed on {bad.version} as the case does, and passed on {script.baseline}."
    )
    if not level_named(script.level).on_gpu:
        text += " It has not been run on a GPU."
    return text


def _where_it_ran(script: Script) -> str:
    level = level_named(script.level)
    if level.on_gpu:
        return f"on a GPU of arch {script.arch}"
    if level.emulates:
        return "at level emulate, on an emulator of sm_80"
    return f"at level {level.name}, as on a card of arch {script.arch}, where no kernel runs"


def _method(failure: Failure, measurement: Measurement) -> str:
    timed = speed.describe_time(measurement.quantity, failure.level)
    return (
        f"The figures are for one call of the workload {measurement.name}, and give the {timed} "
        f"({measurement.quantity}). Both wheels ran on the same machine, in turns, in new processes, with ci-tool's "
        "own timer. Builds, imports and warm-up do not count. The intervals are for a nominal 95% in all the workloads "
        "of a round together. These figures are from a second round, which confirmed the first."
    )


def _opening(failure: Failure, *, good: WheelInfo, bad: WheelInfo) -> str:
    where = "one emulator of sm_80" if failure.is_emulated else "one machine"
    text = f"On {where}, {good.version} works and {bad.version} fails."
    if failure.measurement:
        text = f"On one machine, {bad.version} is slower than {good.version}."
    if failure.tests:
        text += f" It affects {plural(len(failure.tests), 'test')}."
    return text


def _describe_wheel(wheel: WheelInfo) -> str:
    parts = [wheel.version]
    if wheel.commit:
        parts.append(f"commit `{wheel.commit}`")
    if wheel.sha256:
        parts.append(f"sha256 `{wheel.sha256}`")
    return ", ".join(parts)


def _environment_lines(failure: Failure, report: Report) -> list[str]:
    environment = report.environment
    lines = []
    if environment:
        versions = as_text(summary.describe_environment(environment))
        if environment.nvcc:
            versions += f", nvcc {environment.nvcc}"
        lines.append(f"- {versions}")
    note = _no_gpu_note(failure, report)
    if note:
        lines.append(f"- {note}")
    if environment:
        packages = [f"{name}=={version}" for name, version in environment.packages.items()]
        lines += ["", details("Packages", packages)]
    return lines


def _no_gpu_note(failure: Failure, report: Report) -> str | None:
    """Say what stood in for the GPU where this failure was seen, if anything did."""
    level = failure.level or report.level
    if level is None or level_named(level).on_gpu:
        return None
    if failure.measurement:
        return (
            f"Seen with no GPU, at level {level}, as on a card of arch {failure.arch or report.arch}. "
            "No kernel was timed. The times are longer than beside a real card, so only their ratio means much."
        )
    has_launched = any(job.kernel_launches for job in report.stages if job.name in failure.stages)
    if failure.is_emulated and has_launched:
        return (
            "Seen with no GPU: the wheel's own C++ launchers and sm_80 kernels ran on an emulator, on the CPU. "
            "The version that works passes the same tests on the same emulator."
        )
    arch = failure.arch or report.arch
    note = f"Seen with no GPU: the Python layer ran on CPU tensors, as on a card of arch {arch}."
    if report.numbers_checked:
        return f"{note} No kernel ran where it failed."
    return f"{note} {NOT_RUN}"


def _first_tests(tests: list[str]) -> list[str]:
    if len(tests) <= _MOST_TESTS:
        return tests
    return [*tests[:_MOST_TESTS], f"and {len(tests) - _MOST_TESTS} more"]
