"""The project and the wheels with which the release, commit ea8160f, wrote the files in tests/stored.

Its nightly workflow ran against a loopback GitHub on the first, third and fourth wheel of NIGHTS. The second is the
baseline of the later two. Afterwards the machine's folders were replaced, and each report's `started` was moved to the
day of its wheel. The issues are, in order: a failed import, wrong numbers, a removed name (closed), a bare assertion.

init.json has the text of each file that its `init --source REQUIREMENT` wrote into an empty folder.

Each `three-causes-N.json` has the report and the issues of one night, in which one removed function was three causes.
The release wrote that of cause scheme 1, and commit d9174c6 that of scheme 2, with `norm_wheel` for 1 and 2 December.
"""

import json
from pathlib import Path

from . import wheels
from .github import BOT

STORED = Path(__file__).parents[1] / "stored"
TESTS = """\
import flashinfer
import pytest

def check(name, wrong):
    assert not wrong, f"{name} differs from its reference: {wrong} of 64"

@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_rope(dtype): check("rope", flashinfer.WRONG.get("rope"))
def test_decode(): check("decode", flashinfer.WRONG.get("decode"))
def test_prefill(): check("prefill", flashinfer.WRONG.get("prefill"))
def test_sample(): flashinfer.sample()
def test_page_size(): assert flashinfer.PAGE == 16
def test_heads(): assert flashinfer.HEADS == 8
"""
WORKFLOW = {"baseline": "0.7.0.dev20261202", "bisect": True, "stages": [{"name": "Host", "suites": ["test_k.py"]}]}


def wheel(day, *, wrong=(), has_sample=True, page=16, heads=8, last_line=""):
    """Return the nightly of a day in December 2026. By default it passes TESTS; `wrong` names its wrong kernels."""
    code = f"WRONG = {dict.fromkeys(wrong, day)}\nPAGE, HEADS = {page}, {heads}\n{last_line}\n"
    if has_sample:
        code += "def sample(): ..."
    return wheels.flashinfer(f"0.7.0.dev202612{day:02}", code)


NIGHTS = [
    wheel(1, last_line="import flashinfer.comm"),
    wheel(2),
    wheel(3, wrong=["rope"], has_sample=False, page=32),
    wheel(4, wrong=["rope", "decode"], page=64),
]


def norm_wheel(day, *, has_rmsnorm):
    """Return a nightly of December 2026 whose package exports the functions of its module `norm`."""
    names = ["layernorm", "rmsnorm"] if has_rmsnorm else ["layernorm"]
    files = {"flashinfer/norm.py": "".join(f"def {name}(): ...\n" for name in names)}
    return wheels.flashinfer(f"0.7.0.dev202612{day:02}", f"from .norm import {', '.join(names)}", more=files)


def stored(name):
    """Return the content of a JSON file in tests/stored."""
    return json.loads((STORED / name).read_text())


def add_stored_issues(github):
    """Put the issues that the release left, with their comments, into a loopback GitHub."""
    for old in stored("issues.json"):
        issue = github.add_issue(old["title"], old["body"], labels=["ci-tool"], state=old["state"])
        for comment in old["comments"]:
            github.add_comment(issue["number"], comment, BOT)
