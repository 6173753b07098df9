"""The command that reproduces a failure."""

import dataclasses

import pytest

from ci_tool.base.wheel_options import WheelOptions
from ci_tool.report.model import WheelInfo
from ci_tool.run.jobs import TestJob
from ci_tool.run.repro import ReproCommands
from ci_tool.run.request import Policy, RunRequest, ShardOptions, SpeedOptions
from ci_tool.run.test_id import TestItem

OLD_TEST = TestItem("/project/tests/t.py", "old")
CANDIDATE = WheelInfo(version="0.7.0", url="file:///new.whl")
BASELINE = WheelInfo(version="0.6.0", url="file:///old.whl")
SUITE = TestJob("tests", "suite", ("/project/tests",))
SCRIPT = TestJob("command", "command", ("bash", "my script.sh"), logs=("*.log",))
PLAIN = RunRequest(WheelOptions())
SHARD = ShardOptions(
    name="A-1",
    workflow="nightly",
    index=1,
    count=2,
    gpu=None,
    deals_own_tests=False,
    gpus=1,
    pytest_args=(),
    deadline=0.0,
    stands_alone=True,
    rules={},
    waivers={},
    bisected=(),
)
IN_A_SHARD = dataclasses.replace(PLAIN, shard=SHARD)
NEEDS_ITS_SETUP = dataclasses.replace(PLAIN, shard=dataclasses.replace(SHARD, stands_alone=False))
COMPILES_FIRST = dataclasses.replace(PLAIN, shard=dataclasses.replace(SHARD, name="A-compile-1", gpu_stage="A"))
WITH_THE_OPTION = dataclasses.replace(IN_A_SHARD, speed=SpeedOptions(compare_speed=True))
WHERE = "--flashinfer 0.7.0 --level host --arch 9.0a"


@pytest.mark.parametrize(
    ("run", "job", "test", "expected"),
    [
        (PLAIN, SUITE, "t.py::a[1]", f"{WHERE} --suite 't.py::a[1]'"),
        (PLAIN, SUITE, None, f"{WHERE} --suite tests"),
        (PLAIN, dataclasses.replace(SUITE, accepts_needs_gpu=True), None, f"{WHERE} --accept-needs-gpu --suite tests"),
        (PLAIN, SCRIPT, "t.py::a", f"{WHERE} --log '*.log' -- bash 'my script.sh'"),
        (IN_A_SHARD, SUITE, "t.py::a", f"{WHERE} --suite t.py::a"),
        (IN_A_SHARD, SUITE, None, f"--workflow nightly --stage-list A-1 {WHERE}"),
        (WITH_THE_OPTION, SUITE, None, f"--workflow nightly --stage-list A-1 {WHERE} --compare-speed"),
        (WITH_THE_OPTION, SUITE, "t.py::a", f"{WHERE} --suite t.py::a"),
        (COMPILES_FIRST, SUITE, None, f"--workflow nightly --stage-list A {WHERE}"),
        (NEEDS_ITS_SETUP, SUITE, "t.py::a", f"--workflow nightly --stage-list A-1 {WHERE}"),
    ],
)
def test_it_names_the_least_that_shows_the_failure(run, job, test, expected):
    commands = ReproCommands(run, CANDIDATE, None, {})
    assert commands.for_job(job, test, level="host", arch="9.0a") == f"ci-tool run {expected}"


@pytest.mark.parametrize(
    ("job", "needs_baseline", "expected"),
    [
        (SUITE, False, "--baseline none --suite"),
        (SUITE, True, "--baseline 0.6.0 --suite"),
        (
            dataclasses.replace(SUITE, left_out=frozenset([OLD_TEST])),
            False,
            "--baseline 0.6.0 --gate regressions --suite",
        ),
    ],
)
def test_the_baseline_is_installed_only_if_the_failure_needs_it(job, needs_baseline, expected):
    commands = ReproCommands(dataclasses.replace(PLAIN, policy=Policy(gate="regressions")), CANDIDATE, BASELINE, {})
    assert expected in commands.for_job(job, None, level="host", arch=None, needs_baseline=needs_baseline)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [("nightly", "0.7.0"), ("pinned", "pinned"), ("installed", "installed"), ("a/b.whl", "a/b.whl")],
)
def test_a_spec_that_moves_becomes_its_version(spec, expected):
    commands = ReproCommands(RunRequest(WheelOptions(spec)), CANDIDATE, None, {})
    assert commands.for_start(level="gpu", arch="9.0a") == f"ci-tool run --flashinfer {expected} --level gpu"


@pytest.mark.parametrize(("kind", "opening"), [("suite", "PYTEST_ADDOPTS='-o a=b' ci-tool"), ("built-in", "ci-tool")])
def test_a_repro_has_the_variables_that_steer_the_users_pytest(kind, opening):
    commands = ReproCommands(RunRequest(WheelOptions()), None, None, {"PYTEST_ADDOPTS": "-o a=b"})
    command = commands.for_job(TestJob("it", kind, ("t",)), None, level="host", arch=None)
    assert command.startswith(opening)
