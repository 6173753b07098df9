"""Reading a workflow's file as a whole."""

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from ci_tool.base.yaml_document import ConfigError
from ci_tool.config.workflows import load_workflow

COMMAND = {"name": "Host", "command": "true"}
SOURCE = {"name": "Source", "impact": "."}
SOUND_WORKFLOW = """\
version: 1
stages:
  - name: Unit
    suites: [rope]
    gpu: H100
    shards: 2
    env: {DEBUG: on, RATE: 1.10}
"""
# Each replaces the character at one position with something that means much to YAML.
EDITS = st.tuples(st.integers(0, len(SOUND_WORKFLOW)), st.sampled_from([*"\n -:[]{}&*!'\"0", "~", "1e999"]))


@pytest.mark.parametrize(
    ("stage", "key", "value"),
    [
        (COMMAND | {"level": "emulate"}, "prebuilt", True),
        (COMMAND | {"gpu": "H100", "level": "host"}, "compile_first", True),
        (COMMAND | {"layer": True}, "torch", "2.9"),
        (COMMAND, "env", {"CI_TOOL_LEVEL": "gpu"}),
        (COMMAND | {"gpu": "H100"}, "compile_shards", 2),
        (COMMAND, "container_options", "--ipc host"),
        (COMMAND, "container_cache", "volume"),
        (COMMAND | {"gpu": "H100"}, "accept_needs_gpu", True),
        ({"name": "A", "suites": "builtin:rope"}, "accept_needs_gpu", True),
        (COMMAND, "fail_on", "warnings"),
        (COMMAND, "speed_threshold", 5),
        (SOURCE, "compare_speed", True),
        (SOURCE, "speed_threshold", 5),
        (SOURCE, "cuda", 12),
        (SOURCE, "arch", "8.0"),
        (SOURCE, "with", "numpy"),
        (SOURCE, "require_kernels", True),
        (SOURCE, "test_timeout", 5),
    ],
)
def test_a_key_without_effect_is_refused(tmp_path, stage, key, value):
    path = tmp_path / "workflow.yaml"
    path.write_text(yaml.dump({"stages": [stage]}))
    assert load_workflow(str(path), None).stages
    path.write_text(yaml.dump({"stages": [stage | {key: value}]}))
    with pytest.raises(ConfigError, match=r"workflow.yaml:\d: \w+ has no effect"):
        load_workflow(str(path), None)


def test_a_stage_cannot_compare_speed_in_a_workflow_without_a_baseline(tmp_path):
    path = tmp_path / "workflow.yaml"
    stages = [COMMAND | {"compare_speed": True, "speed_threshold": "2.5%"}]
    path.write_text(yaml.dump({"baseline": "release", "stages": stages}))
    assert load_workflow(str(path), None).stages[0].speed_threshold == 2.5
    path.write_text(yaml.dump({"baseline": "none", "stages": stages}))
    with pytest.raises(ConfigError, match="compare_speed has no effect in Host: it needs a baseline"):
        load_workflow(str(path), None)


@pytest.mark.parametrize(("name", "clashes"), [("h-compile", True), ("H-compile-4", True), ("H-compile-5", False)])
def test_the_names_of_a_compile_stages_shards_are_taken(tmp_path, name, clashes):
    stage = COMMAND | {"name": "H", "gpu": "H100", "compile_first": True, "compile_shards": 4}
    path = tmp_path / "workflow.yaml"
    path.write_text(yaml.dump({"stages": [stage, COMMAND | {"name": name}]}))
    assert ("would name two stages or shards" in str(stages_or_error(path))) == clashes


def stages_or_error(path):
    try:
        return load_workflow(str(path), None).stages
    except ConfigError as error:
        return error


@given(st.lists(EDITS, max_size=3))
@example([])
def test_any_workflow_is_read_or_explained(tmp_path_factory, edits):
    text = SOUND_WORKFLOW
    for position, replacement in edits:
        text = text[:position] + replacement + text[position + 1 :]
    path = tmp_path_factory.mktemp("workflow") / "workflow.yaml"
    path.write_text(text)

    result = stages_or_error(path)
    if isinstance(result, ConfigError):
        assert text != SOUND_WORKFLOW
        assert result.message.startswith(f"{path}:")
        assert result.hint
    else:
        [stage] = result
        assert stage.shards > 0
        assert stage.suites
