"""What a shard takes from its plan, from its stage and from the command line."""

import pytest

from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.stages import WorkflowStage
from ci_tool.run.request import RunRequest, SpeedOptions
from ci_tool.workflow.plan import Plan
from ci_tool.workflow.shard_request import request_for_shard

URL = "https://host.test/flashinfer_python-0.6.0-py3-none-any.whl"
URL_WITH_PASSWORD = URL.replace("//", "//me:word@")


def request_of(stage_keys, **wheel_flags):
    """Return the request for the first shard of a stage, in a plan whose wheel is at URL."""
    planned = {"stage": {"name": "A"} | stage_keys, "indexes": [1], "level": "host", "cuda": 12}
    candidate = {"version": "0.6.0", "url": URL, "sha256": "a" * 64}
    plan = Plan.model_validate({"workflow": "w", "stages": [planned], "candidate": candidate, "exact_spec": URL})
    return request_for_shard(plan, plan.shard("A-1"), RunRequest(WheelOptions(**wheel_flags)), deadline=0)


@pytest.mark.parametrize(
    ("given", "taken"),
    [("release", URL), (URL_WITH_PASSWORD, URL_WITH_PASSWORD), (URL_WITH_PASSWORD.replace("0.6.0", "0.7.0"), URL)],
)
def test_the_command_line_can_add_only_a_password_to_the_planned_wheel(given, taken):
    wheel = request_of({"command": "true"}, flashinfer=given).wheel
    assert (wheel.flashinfer, wheel.sha256) == (taken, "a" * 64)


@pytest.mark.parametrize(("given", "taken"), [(None, 12), (13, 13)])
def test_a_shard_takes_the_plans_cuda_unless_the_command_line_names_one(given, taken):
    assert request_of({"command": "true"}, cuda=given).wheel.cuda == taken


def test_the_command_line_adds_to_a_stages_packages_and_replaces_its_other_keys():
    stage = {"command": "true", "with": "six", "torch": "2.8", "python": "3.12"}
    wheel = request_of(stage, extra=("numpy",), torch="2.9").wheel
    assert (wheel.extra, wheel.torch, wheel.python) == (("six", "numpy"), "2.9", "3.12")


@pytest.mark.parametrize(
    ("stage", "stands_alone"),
    [
        ({"suites": "rope", "shards": 2}, True),
        ({"command": "true"}, True),
        ({"command": "true", "shards": 2}, False),
        ({"command": "true", "setup": "true"}, False),
        ({"command": "true", "env": {"MODE": "quick"}}, False),
        ({"suites": "rope", "pytest_args": "-x"}, False),
    ],
)
def test_which_stages_can_be_reproduced_without_their_workflow(stage, stands_alone):
    assert request_of(stage).shard.stands_alone == stands_alone


KEYS = {"compare_speed": True, "speed_threshold": 3}
UNTYPED = SpeedOptions()
TYPED = SpeedOptions(compare_speed=True)


@pytest.mark.parametrize(
    ("shard", "keys", "given", "expected"),
    [
        ("A-1", {}, UNTYPED, SpeedOptions(is_required=False)),
        ("A-1", KEYS, UNTYPED, SpeedOptions(compare_speed=True, speed_threshold=3, is_required=False)),
        ("A-1", KEYS, TYPED, SpeedOptions(compare_speed=True, speed_threshold=3)),
        ("A-1", {}, TYPED, TYPED),
        (
            "A-1",
            KEYS,
            SpeedOptions(speed_threshold=7),
            SpeedOptions(compare_speed=True, speed_threshold=7, is_required=False),
        ),
        ("A-compile-1", {}, UNTYPED, UNTYPED),
        ("A-compile-1", KEYS, UNTYPED, SpeedOptions(keeps_workloads=True)),
        ("A-compile-1", {}, TYPED, SpeedOptions(keeps_workloads=True)),
    ],
)
def test_which_shards_compare_speed(shard, keys, given, expected):
    stage = WorkflowStage(name="A", suites=["rope"], gpu="H100", compile_first=True, **keys)
    stages = [
        {"stage": stage.compile_stage(1), "indexes": [1], "level": "compile"},
        {"stage": stage, "indexes": [1], "level": "gpu"},
    ]
    plan = Plan(workflow="w", stages=stages, candidate={"version": "0.6.0", "url": URL})
    request = request_for_shard(plan, plan.shard(shard), RunRequest(WheelOptions(), speed=given), deadline=0)
    assert request.speed == expected
