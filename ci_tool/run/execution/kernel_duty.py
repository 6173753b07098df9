"""Checks that a job which would pass has used the kernels of the FlashInfer under test."""

from ci_tool.base.categories import NO_KERNEL
from ci_tool.run.execution.results import Fault, JobRun, Result
from ci_tool.run.test_id import KERNEL_DUTY
from ci_tool.run.waiving import IsWaived
from ci_tool.triage.finding import Finding
from ci_tool.triage.rules.schema import Owner

_ADVICE = "Look for a silent fallback to plain torch or to another backend."


def check_kernel_duty(run: JobRun, is_waived: IsWaived) -> None:
    """Warn of a job that shows no launch. If it had to launch a kernel and would otherwise pass, fail it."""
    if run.job.kind == "built-in" and not run.job.requires_kernels:  # it may have no case that launches one
        return
    has_failed = bool(run.with_outcome("failed"))
    if not has_failed and not run.with_outcome("passed"):  # no test ran, which `incomplete_reason` tells
        return
    evidence = _lack_of_kernels(run, has_failed=has_failed)
    if evidence is None:
        return
    run.warnings.append(evidence)
    if run.job.requires_kernels and not has_failed:
        owner: Owner = "upstream" if run.job.kind == "built-in" else "caller"
        finding = Finding(NO_KERNEL, owner, evidence, advice=_ADVICE, key=(evidence,))
        fault = Fault(finding, is_waived=is_waived(run.name_of(KERNEL_DUTY), finding))
        run.results[KERNEL_DUTY] = Result().with_faults([fault])


def _lack_of_kernels(run: JobRun, *, has_failed: bool) -> str | None:
    """Return a sentence on why no launch was seen, or None if one was or a failure may have kept it from any."""
    name = run.job.name
    if not run.agent_reached:
        return f"The recorder did not reach stage {name}, so nothing shows that it used this FlashInfer."
    if run.kernel_launches or has_failed:
        return None
    if not run.flashinfer_imported:
        return f"Stage {name} never imported FlashInfer, and launched no kernel."
    return f"Stage {name} launched no kernel."
