"""Internal. The statements that every rendering of a report makes, in plain text."""

from ..text import plural
from .model import Failure, Report, WheelInfo


def headline(report: Report) -> str:
    subject = f"FlashInfer {report.candidate.version}" if report.candidate else "FlashInfer"
    level = f" at level {report.level}" if report.level else ""
    arch = f" (arch {report.arch})" if report.level and report.arch else ""
    return {
        "pass": f"PASS: {subject} passed{level}{arch}",
        "fail": f"FAIL: {subject} failed{level}{arch}",
        "error": f"ERROR: could not test {subject}{level}{arch}",
    }[report.verdict]


def caveat(report: Report) -> str | None:
    return None if report.kernels_run else "Kernels were not run and numbers were not checked."


def facts(report: Report) -> list[tuple[str, str]]:
    """Labelled lines that stand beside the verdict."""
    rows = []
    if report.error:
        rows += [("error", report.error.message), ("next", report.error.hint)]
    if report.candidate:
        rows.append(("wheel", describe_wheel(report.candidate)))
    rows += [("skipped", f"{one.version}: {one.reason}") for one in report.skipped_versions]
    if found := report.environment:
        parts = {"Python": found.python, "torch": found.torch, "CUDA": found.cuda, "driver": found.driver}
        named = [f"{name} {value}" for name, value in parts.items() if value]
        cards = [f"{found.gpus.count(gpu)} x {gpu}" for gpu in dict.fromkeys(found.gpus)]
        rows.append(("with", ", ".join(named + (cards or ["no GPU"]))))
    if report.stages:
        counts = ", ".join(
            f"{n} {outcome}" for outcome, n in report.counts.items() if n or outcome in ("passed", "failed")
        )
        launches = plural(report.kernel_launches, "kernel launch") + ("" if report.level == "gpu" else " recorded")
        rows.append(("tests", f"{counts}; {launches}"))
    rows += [("conflict", conflict) for conflict in report.conflicts]
    rows += [("warning", warning) for warning in report.warnings]
    return rows


def describe_wheel(wheel: WheelInfo) -> str:
    parts = [wheel.url.rpartition("/")[2] if wheel.sha256 else f"{wheel.version} at {wheel.url}"]
    if wheel.age_days is not None:
        parts.append(f"nightly of {wheel.nightly_date}, {plural(wheel.age_days, 'day')} old")
    parts += [f"{name} {value[:12]}" for name, value in (("sha256", wheel.sha256), ("commit", wheel.commit)) if value]
    return ", ".join(parts)


def cause_title(failure: Failure) -> str:
    tests = f", {plural(len(failure.tests), 'test')}" if failure.tests else ""
    return f"{failure.category} (owner: {failure.owner}{tests})"


def timing(report: Report) -> str:
    return ", ".join(f"{step.name} {step.seconds:.1f} s" for step in report.steps)
