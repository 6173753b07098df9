"""The Buildkite job of docs/other-ci.md, with a stand-in for Buildkite."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness import wheels

PAGE = Path(__file__).parents[3] / "docs/other-ci.md"
# The artifacts and the uploaded steps go to $BUILD. In a download's pattern, `*` matches slashes too.
AGENT = """
case "$1 $2" in
  "artifact upload") cp "$3" "$BUILD" ;;
  "artifact download") here=$PWD; cd "$BUILD"; find . -type f -path "./$3" -exec cp --parents {} "$here" ';' ;;
  "pipeline upload") cp "$3" "$BUILD/uploaded.json" ;;
  *) exit 9 ;;
esac
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("jq") and not os.environ.get("CI_TOOL_TEST_EVERYTHING"), reason="it needs jq")
def test_the_buildkite_job_ends_with_the_merged_verdict(tool, index, tmp_path, write_tests):
    url = index.publish(wheels.flashinfer("0.7.0.dev20261203"))
    write_tests("def test_bad(): assert not os.environ.get('BREAK')")
    stages = [{"name": "My [tests]", "suites": "test_it.py", "shards": 2}]
    tool.write(".ci-tool/workflows/nightly.yaml", yaml.dump({"baseline": "none", "stages": stages}))
    settings = {"runners": {"cpu": "linux"}, "index_url": url, "max_nightly_age_days": 99999}
    tool.write(".ci-tool/config.yaml", yaml.dump(settings))
    tool.fake_program("ci-tool", f'exec {shlex.quote(sys.executable)} -m ci_tool "$@"')
    tool.fake_program("buildkite-agent", AGENT)
    build = tmp_path / "build"
    build.mkdir()

    def run_step(step, **variables):
        """Run a step in a fresh checkout, keep its artifacts, and return its exit status."""
        folder = tmp_path / "checkout"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(tool.folder, folder)
        script = step["command"] if isinstance(step["command"], str) else "\n".join(step["command"])
        env = tool.env | variables | {"BUILD": str(build)}
        status = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=False).returncode
        if "artifact_paths" in step:
            kept = step["artifact_paths"].removesuffix("/**/*")
            shutil.copytree(folder / kept, build / kept, dirs_exist_ok=True)
        return status

    pipeline = re.search(r"# \.buildkite/pipeline\.yml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert "$" not in pipeline  # which Buildkite would expand when it reads the file
    plan, wait, report = yaml.safe_load(pipeline)["steps"]
    assert wait["continue_on_failure"]
    assert run_step(plan) == 0
    first, second = json.loads((build / "uploaded.json").read_text())["steps"]
    assert (second["label"], second["agents"]) == ("My [tests]-2", {"queue": "linux"})

    assert [run_step(second), run_step(report)] == [0, 3]  # the other shard is lost
    assert [run_step(first), run_step(report)] == [0, 0]
    assert [run_step(first, BREAK="1"), run_step(report)] == [1, 1]
    merged = json.loads((build / "ci-tool-merged/report.json").read_text())
    assert [failure["tests"] for failure in merged["failures"]] == [["test_it.py::test_bad"]]
