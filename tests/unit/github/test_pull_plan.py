"""Which candidate and baseline a pull request gets. The index is made up: its newest release is 0.8.0."""

import datetime
from types import SimpleNamespace

import pytest

from ci_tool.github.grammar import BotCommand
from ci_tool.github.pull_plan import plan_pull
from ci_tool.report.model import WheelInfo

NIGHTLY = WheelInfo(version="0.9.0.dev20261210", url="", nightly_date=datetime.date(2026, 12, 10))
WHEELS = {"release": WheelInfo(version="0.8.0", url=""), "nightly": NIGHTLY}


@pytest.fixture(autouse=True)
def made_up_index(monkeypatch):
    def identify(options, _progress):
        wheel = WHEELS.get(options.flashinfer) or WheelInfo(version=options.flashinfer, url="")
        return SimpleNamespace(wheel=wheel)

    def set_wheel(plan, options, progress):
        plan.candidate = identify(options, progress).wheel

    monkeypatch.setattr("ci_tool.github.pull_plan.identify", identify)
    monkeypatch.setattr("ci_tool.github.pull_plan.set_wheel", set_wheel)


def requirements(specifier):
    if specifier is None:
        return {"requirements.txt": "torch"}
    return {"requirements.txt": f"flashinfer-python{specifier}"}


@pytest.mark.parametrize(
    ("base", "head", "comment", "candidate", "baseline", "is_partial"),
    [
        pytest.param("==0.6.0", "==0.6.0", None, "0.6.0", "none", False, id="the same pin"),
        pytest.param("==0.6.0", "==0.7.0", None, "0.7.0", "0.6.0", False, id="a bump"),
        pytest.param(None, "==0.7.0", None, "0.7.0", "none", False, id="the first pin"),
        pytest.param(None, None, None, "0.8.0", "none", False, id="no pin"),
        pytest.param(">=0.6", "==0.8.0", None, "0.8.0", "none", False, id="a range that gives the candidate"),
        pytest.param("==0.6.0", None, None, "0.8.0", "0.6.0", True, id="the pin is removed"),
        pytest.param("==$V", "==0.7.0", None, "0.7.0", "none", False, id="the base's pin cannot be read"),
        pytest.param("==0.6.0", "==0.6.0", "0.7.0", "0.7.0", "0.6.0", True, id="the comment names another wheel"),
        pytest.param("==0.6.0", "==0.8.0", "release", "0.8.0", "0.6.0", False, id="the comment names the head's"),
        pytest.param(None, None, "nightly", NIGHTLY.version, "release", True, id="the comment names the nightly"),
        pytest.param("==0.6.0", "==$V", "0.6.0", "0.6.0", "none", True, id="the head's pin cannot be read"),
    ],
)
def test_the_wheels_of_a_plan(github, repository, index, base, head, comment, candidate, baseline, is_partial):
    github.add_commit(requirements(base), branch="main")
    pull = repository.pull_request(github.add_pull(requirements(head))["number"])
    plan = plan_pull(BotCommand("run", flashinfer=comment), pull, repository, index.url)
    assert (plan.candidate.version, plan.baseline) == (candidate, baseline)
    assert bool(plan.partial) == is_partial, plan.partial


def test_a_bump_in_a_subfolder_is_a_whole_run_against_the_old_pin(github, repository, index):
    github.add_commit({"engine/requirements.txt": "flashinfer-python==0.6.0"}, branch="main")
    number = github.add_pull({"engine/requirements.txt": "flashinfer-python==0.7.0"})["number"]
    plan = plan_pull(BotCommand("run"), repository.pull_request(number), repository, index.url)
    assert (plan.candidate.version, plan.baseline, plan.partial) == ("0.7.0", "0.6.0", [])
