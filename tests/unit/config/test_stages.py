"""What a stage's keys mean, and which of them cannot stand together."""

import pytest
from pydantic import ValidationError

from ci_tool.config.stages import WorkflowStage


@pytest.mark.parametrize(
    ("keys", "level", "arch"),
    [
        ({}, "host", None),
        ({"gpu": "DGX_H100"}, "gpu", "9.0a"),
        ({"gpu": "GeForce RTX 4090", "level": "compile"}, "compile", "8.9"),
        ({"gpu": "Prototype", "arch": "sm_90"}, "gpu", "9.0a"),
    ],
)
def test_the_gpu_gives_the_level_and_architecture_unless_they_are_named(keys, level, arch):
    stage = WorkflowStage(name="A", suites="rope", **keys)
    assert (stage.demanded_level.name, stage.target_arch) == (level, arch)


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        ("pytest tests/gpu -x", ("pytest", "tests/gpu", "-x")),
        ("serve | tee log", ("bash", "-eo", "pipefail", "-c", "serve | tee log")),
        (["echo", "a | b"], ("echo", "a | b")),
    ],
)
def test_only_text_that_needs_a_shell_gets_one(command, argv):
    assert WorkflowStage(name="A", command=command).command == argv


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"suites": None}, "needs suites, a command or impact"),
        ({"command": "true"}, "needs suites, a command or impact"),
        ({"suites": None, "impact": "src", "shards": 2}, "only reads source"),
        ({"suites": None, "command": "true", "pytest_args": "-x"}, "has pytest_args and no suites"),
        ({"logs": "server.log"}, "has logs and no command"),
        ({"level": "gpu"}, "needs a GPU and names no type"),
        ({"gpu": "H100", "gpus": 2, "level": "host"}, "has several GPUs at level host"),
        ({"compile_first": True}, "for a stage with a GPU"),
        ({"imitate": False}, "has imitate, which is for a stage with a gpu and no level"),
        ({"imitate": False, "gpu": "H100", "level": "gpu"}, "has imitate"),
        ({"cuda": "12.8"}, "valid integer"),
        ({"cuda": 128}, "less than or equal to 99"),
        ({"container_cache": "a b"}, "is no Docker volume"),
        ({"container_options": "--env 'A"}, "No closing quotation"),
        ({"container_options": "--env HF_TOKEN=madeUp1234abcdXYZ"}, "holds a secret"),
        ({"gpu": "H1000"}, "unknown GPU type 'H1000'"),
        ({"gpu": "H100", "level": "emulate"}, "only sm_80 is emulated"),
        ({"arch": "6.1"}, ", '6.1' is not an architecture"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        WorkflowStage(**{"name": "A", "suites": "rope"} | keys)
