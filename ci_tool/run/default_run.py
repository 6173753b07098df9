"""What a run adds when it names no tests and the machine has no GPU: the smoke suite on the emulator."""

import dataclasses

from ci_tool.base.levels import EMULATE
from ci_tool.base.suites import SMOKE
from ci_tool.run.context import RunContext
from ci_tool.run.jobs import BUILT_IN_PREFIX, plan_jobs
from ci_tool.run.kernels.build_jobs import default_jobs
from ci_tool.run.machine_check.needs import needs_of
from ci_tool.run.machine_check.survey import survey_compilers
from ci_tool.run.prepare import PreparedTarget
from ci_tool.run.request import RunRequest, SpeedOptions


def names_nothing(request: RunRequest) -> bool:
    """Whether the tests, the level and the arch are all left to ci-tool."""
    tests = request.tests
    names_tests = tests.suites or tests.keywords or tests.command or tests.add_multi_gpu_test or request.shard
    return tests.level == "auto" and tests.arch is None and not names_tests


def smoke_request(request: RunRequest) -> RunRequest:
    """Return the request for a run that does only the emulated part, which has no workloads."""
    tests = dataclasses.replace(request.tests, suites=(BUILT_IN_PREFIX + SMOKE,))
    return dataclasses.replace(request, tests=tests, speed=SpeedOptions()).at_level(EMULATE.name)


def smoke_context(host: RunContext, prepared: PreparedTarget) -> RunContext:
    """Install nvcc and the emulator after the host part, and return the context of the emulated part.

    Raise CannotTest if this machine cannot have one of them.
    """
    request = smoke_request(host.request)
    jobs = plan_jobs(request)
    needs = needs_of(request, jobs, EMULATE, arch=None)
    setup = prepared.kernel_setup
    decision, survey = setup.check_machine(needs, survey_compilers(host.machine))
    assert decision.nvcc
    # The emulator is built before its round, so that a compiler which cannot build it gives only a warning.
    setup.emulator(host.request.kernels.jobs or default_jobs())
    host.progress.say("emulate", "running smoke's sm_80 kernels on the CPU; --level host leaves this out")
    return dataclasses.replace(
        host, request=request, level=EMULATE, jobs=jobs, needs=needs, survey=survey, toolkit=decision.nvcc.toolkit
    )
