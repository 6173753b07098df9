"""A file of waivers is read however it is saved, and each waiver matches only what it names."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_tool.base.yaml_document import ConfigError, InMemoryFile
from ci_tool.config.waivers import Waiver, WaiverScope, load_waivers

CLEAN = """\
- test: test_it.py::test_gone[bf16]
  category: api-break
  versions: 0.10
  reason: Removed upstream
  expires: 2099-01-31
"""


YAML_PIECES = [*CLEAN.split(" "), *"\n -:[]{}&*!?|>'\"\0", "<<: ", "!!int ", "waivers:"]


def waiver(**fields):
    return Waiver(**{"test": "*", "category": "api-break", "reason": "Being ported", "expires": "2099-01-31"} | fields)


def load(text):
    return load_waivers([InMemoryFile(Path("waivers.yaml"), text)], ["api-break"])


@pytest.mark.parametrize(
    ("pattern", "is_named"),
    [
        ("./dir/test_it.py", True),
        ("dir/test_it.py::test_gone", True),
        ("*::test_gone[bf16-*]", True),
        ("dir/test_it.py::test_go", False),
        ("*::test_gone[fp16-*]", False),
        ("test_it.py", False),
    ],
)
def test_a_file_stands_for_its_tests_and_a_function_for_its_cases(pattern, is_named):
    assert waiver(test=pattern).matches_test("dir/test_it.py::test_gone[bf16-128]") == is_named


@pytest.mark.parametrize(("gpu", "applies"), [("9.0a", True), ("sm_90", True), ("90", True), ("8.9", False)])
def test_gpu_may_be_an_architecture(gpu, applies):
    assert waiver(gpu=gpu).applies_to(WaiverScope("0.7.0", [], "9.0a")) == applies


@pytest.mark.parametrize(
    ("fields", "version", "card", "applies"),
    [
        ({"gpu": "A10"}, "0.7.0", "NVIDIA A100-SXM4-80GB", False),
        ({"gpu": "a100"}, "0.7.0", "NVIDIA A100-SXM4-80GB", True),
        ({"gpu": "H100_PCIe"}, "0.7.0", "NVIDIA H100 PCIe", True),
        ({"gpu": "H100_PCIe"}, "0.7.0", "NVIDIA H100 80GB HBM3", False),
        ({"versions": ">=0.7.0 <0.7.1"}, "0.7.0.dev20260923", "", True),
        ({"versions": "<0.7.0"}, "0.7.0.dev20260923", "", False),
        ({"versions": "<=0.7.0.dev20260922"}, "0.7.0.dev20260923", "", False),
        ({"versions": "0.7.*"}, "0.7.2rc1", "", True),
    ],
)
def test_a_waiver_applies_to_its_cards_and_versions(fields, version, card, applies):
    assert waiver(**fields).applies_to(WaiverScope(version, [card], None)) == applies


@pytest.mark.parametrize(
    ("old", "new", "line", "phrase"),
    [
        ("category", "catgory", 2, "Did you mean category?"),
        ("api-break", "api-brake", 2, "Did you mean api-break?"),
        ("api-break", "'*'", 2, "unknown category"),
        ("  category: api-break\n", "", 1, "category is missing"),
        ("category: api-break", "cause:", 2, "empty"),
        ("category: api-break", "cause: []", 2, "empty"),
        ("category: api-break", "cause: 0123456789a", 2, "12 characters"),
        ("0.10", "'>2,<1'", 3, "holds any version"),
        ("0.10", ">=0.7", 3, "quotes"),
        ("Removed upstream", "''", 4, "empty"),
        ("2099-01-31", "01/02/2099", 5, "YYYY-MM-DD"),
        ("2099-01-31", "2099-02-31", 5, "no date"),
        ("  expires: 2099-01-31\n", "", 1, "expires is missing"),
        ("  reason", "  test: b\n  reason", 4, "given twice"),
        ("  reason", "\treason", 4, "tabs"),
        (CLEAN, CLEAN + "---\n" + CLEAN, 7, "second YAML document"),
        (CLEAN, "version: 2\nwaivers: []", 1, "format version 2"),
        (CLEAN, "&a [*a]", 1, "without bound"),
    ],
)
def test_a_mistake_is_told_with_its_line(old, new, line, phrase):
    with pytest.raises(ConfigError, match=f"^waivers.yaml:{line}: ") as refusal:
        load(CLEAN.replace(old, new))
    assert phrase in refusal.value.message + refusal.value.hint


@given(
    st.sampled_from(["\n", "\r\n", "\r", " \t\n", "  # note\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"]),
    st.sampled_from(["", "---\n", "version: 1\nwaivers:\n"]),
    st.sampled_from([" ", "\xa0"]),
    st.sampled_from(["2099-01-31", "'2099-01-31'", "2099/1/31", "20990131"]),
)
def test_waivers_read_the_same_however_they_are_saved(tmp_path_factory, newline, encoding, head, space, date):
    path = tmp_path_factory.mktemp("waivers") / "waivers.yaml"
    text = (head + CLEAN).replace("2099-01-31", date).replace("\n  ", f"\n{space * 2}").replace("\n", newline)
    path.write_bytes(text.encode(encoding))
    [loaded] = load_waivers([path], ["api-break"])
    assert (loaded.versions, loaded.reason, str(loaded.expires)) == ("==0.10", "Removed upstream", "2099-01-31")


@given(st.lists(st.sampled_from(YAML_PIECES), max_size=14).map("".join))
def test_any_file_is_read_or_explained(text):
    # In quotes, the same text is a sound value.
    [loaded] = load(CLEAN.replace("Removed upstream", json.dumps(f"<{text}>")))
    assert loaded.reason == f"<{text}>"
    try:
        waivers = load(text)
    except ConfigError as error:
        assert error.message.startswith("waivers.yaml:")  # noqa: PT017 (it may also be read)
    else:
        assert all(loaded.reason for loaded in waivers)
