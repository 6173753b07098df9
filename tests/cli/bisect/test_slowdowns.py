"""Bisecting with --compare-speed, on wheels that say how long they take."""

import json

import pytest

from harness import speed
from harness.tool import day


@pytest.fixture
def options(tool, index):
    suite = tool.write("test_it.py", speed.TESTS)
    return ["--level", "host", "--index-url", f"{index.url}/whl/", "--suite", suite, "--reruns", "0", "--json"]


def trial_report(result, step):
    return json.loads((result.out / step["folder"] / "report.json").read_text())


def test_a_slowdown_needs_a_good_end(tool, options):
    tool("bisect", "--compare-speed", "--bad", "2", *options).expect(2, "--compare-speed needs --good")


@pytest.mark.slow
def test_the_first_wheel_over_the_threshold_is_found_against_a_release_on_another_index(tool, index, mirror, options):
    release = speed.wheel("0.6.0")
    uploaded = f"{day(6)[:4]}-{day(6)[4:6]}-{day(6)[6:]}T12:00:00Z"
    file = {"filename": release.name, "url": mirror.host(release), "hashes": {}, "upload-time": uploaded}
    mirror.json_page("/simple/flashinfer-python/", file)
    # The first step is over the default threshold. `run` is slower in one wheel only, which is another cause.
    small_step = speed.wheel(f"0.7.dev{day(2)}", plan="1.15", run="2")
    index.publish(small_step, speed.wheel(f"0.7.dev{day(1)}", plan="1.3"), root="/whl/nightly")

    ends = ["--good", "release", "--bad", "nightly"]
    result = tool("bisect", "--compare-speed", "--speed-threshold", "20", *ends, *options).expect(0)
    found = result.json
    assert (found["category"], found["first_bad"], found["untested"]) == ("slowdown", f"0.7.dev{day(1)}", [])
    bad, good = found["steps"]
    assert "1.30 times" in bad["reason"]
    assert (good["result"], "1.15 times" in good["reason"]) == ("good", True)
    assert "small steps" in found["notes"][-1]
    trial = trial_report(result, good)
    assert trial["baseline"]["sha256"] == release.sha256
    assert [test["id"] for test in trial["tests"]] == ["test_it.py::test_decode"]


@pytest.mark.slow
def test_a_run_bisects_a_slowdown_by_timing_and_another_failure_without(tool, index, options):
    # Like the built-in workloads, the second test is there only in a run that compares speed.
    only_then = (
        "import os\nif 'CI_TOOL_COMPARE_SPEED' in os.environ:\n    def test_old(timed): timed('old', flashinfer.old)"
    )
    tool.write("test_it.py", speed.TESTS + only_then)
    releases = [speed.wheel("1", code="old = run"), speed.wheel("2", plan="2", code="old = run")]
    index.publish(*releases, speed.wheel("3", plan="3"), root="/whl")

    result = tool("run", "--compare-speed", "--bisect", "--baseline", "1", *options).expect(1)
    found = {failure["category"]: failure["bisection"] for failure in result.report["failures"]}
    assert (found["slowdown"]["first_bad"], found["slowdown"]["last_good"]) == ("2", "1")
    assert (found["api-break"]["first_bad"], found["api-break"]["last_good"]) == ("3", "2")
    assert speed.results(trial_report(result, found["api-break"]["steps"][0])) == {}


@pytest.mark.slow
def test_a_failure_that_only_repetition_shows_is_not_put_down_to_the_bad_end(tool, index, options):
    worn_out = "calls = [0] * 3\ndef run(): calls.pop()"
    index.publish(speed.wheel("1"), speed.wheel("2", code=worn_out), speed.wheel("3", code=worn_out), root="/whl")
    result = tool("bisect", "--compare-speed", "--good", "1", "--bad", "3", *options)
    assert result.expect(3, "shows only when its workload is repeated").json["first_bad"] is None
