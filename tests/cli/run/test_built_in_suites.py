"""`--suite all`, and the cases that fail a wheel only if its baseline passes them."""

import pytest

from ci_tool.base import suites
from harness import tiny_suites

SCALE = "api/test_api.py::test_scale"
API = """
import os, signal, flashinfer, pytest
pytestmark = pytest.mark.unproven("upstream wrote it")
def test_sound(): flashinfer.launch()
def test_scale(): assert flashinfer.scale() == 1
def test_never_worked(): raise TypeError("f() missing 1 required positional argument: 'x'")
def test_always_crashed(): os.kill(os.getpid(), signal.SIGSEGV)
"""
WITHOUT_A_VERDICT = """
import os, flashinfer, pytest
pytestmark = pytest.mark.unproven("upstream wrote it")
def test_disk_is_full_once():
    if not os.path.exists({marker!r}):
        os.mkdir({marker!r})
        raise OSError(28, "No space left on device")
def test_new_function():
    if flashinfer.scale() == 1: pytest.skip("needs a newer FlashInfer")
    assert False
"""
FOR_ANOTHER_CARD = "import flashinfer, pytest\ndef test_moe(): pytest.skip('needs compute capability 10.0')\n"


@pytest.fixture
def wheels(tool, tmp_path):
    """A good wheel, and a later one that breaks an unproven case."""
    tiny_suites.install_suites(tool, api=API, moe=FOR_ANOTHER_CARD)
    folder = tmp_path / "wheels"
    return tiny_suites.wheel("1").save(folder), tiny_suites.wheel("2", value="2").save(folder)


def test_all_is_every_suite_for_one_card_and_needs_no_baseline(tool, wheels):
    good, _ = wheels
    tool.write("norm/notes.txt", "a path of the project's does not change what `all` means")
    result = tool("run", "--level", "host", "--flashinfer", good, "--suite", "all")
    result.expect(0, "Not judged: 2 unproven cases of stage api failed")
    assert [stage["name"] for stage in result.report["stages"]] == list(suites.IN_ALL)
    assert "multi-gpu" not in suites.IN_ALL
    assert result.report["counts"]["skipped"] == 3
    assert "launched no kernel" not in result.text
    tool("run", "--level", "host", "--flashinfer", good, "--suite", "moe").expect(3, "no test ran in stage moe")


def test_an_unproven_case_fails_only_if_the_baseline_passes_it(tool, wheels):
    good, bad = wheels
    result = tool("run", "--level", "host", "--flashinfer", bad, "--baseline", good, "--suite", "api", "--reruns", "1")
    (failure,) = result.expect(1).report["failures"]
    assert (failure["tests"], failure["comparison"], failure["owner"]) == ([SCALE], "regression", "upstream")
    skipped = [test for test in result.report["tests"] if test["outcome"] == "skipped"]
    assert [test["on_baseline"] for test in skipped] == ["failed", "failed"]
    assert skipped[0]["detail"].startswith("unproven, since upstream wrote it. It failed with: TypeError")
    assert "Not judged" not in result.text
    assert f"--baseline {good}" in failure["repro"]


@pytest.mark.slow
def test_bisect_finds_the_wheel_that_broke_an_unproven_case(tool, index):
    tiny_suites.install_suites(tool, api=API.rpartition("def test_always_crashed")[0])
    values = enumerate(["1", "2", "2"], 1)
    index.publish(*(tiny_suites.wheel(str(number), value=value) for number, value in values), root="/whl")
    options = ["--index-url", f"{index.url}/whl/", "--level", "host", "--reruns", "0", "--suite", "api", "--json"]
    assert tool("bisect", "--good", "1", "--bad", "3", *options).expect(0).json["first_bad"] == "2"


def test_an_unproven_case_gets_its_retries_and_a_warning_if_the_baseline_skips_it(tool, tmp_path):
    tiny_suites.install_suites(tool, api=WITHOUT_A_VERDICT.format(marker=str(tmp_path / "tried")))
    good, bad = (tiny_suites.wheel(value, value=value).save(tmp_path / "wheels") for value in ("1", "2"))
    result = tool("run", "--level", "host", "--flashinfer", bad, "--baseline", good, "--suite", "api", "--retries", "1")
    result.expect(0, "Not judged: 1 unproven case of stage api failed and could not be tried on the baseline")
    assert result.outcomes == {"test_disk_is_full_once": "passed", "test_new_function": "skipped"}
