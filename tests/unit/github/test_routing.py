"""Tracking issues get the assignees and the labels of their owners. The reports are made up."""

from pathlib import Path
from typing import get_args

import pytest

from ci_tool.base.yaml_document import ConfigError, Document, InMemoryFile
from ci_tool.config.settings import IssueRoutes, Settings
from ci_tool.github.tracking import track
from ci_tool.report.model import Report
from ci_tool.triage.rules.schema import Owner
from harness import reports

ROUTES = IssueRoutes(upstream={"assignees": "@Ann", "labels": "theirs"}, caller={"assignees": "bob", "labels": "ours"})


@pytest.fixture
def night(github, repository):
    """Tracks a night with one cause, and returns the assignees and the labels of the only issue."""
    github.add_user("ann")
    github.add_user("bob")

    def night(number, routes=ROUTES, **fields):
        report = Report(**reports.report(number, reports.failure(reports.ROPE, **fields)))
        track(report, repository, "https://github.invalid/run", routes)
        [issue] = github.issues
        return [user["login"] for user in issue["assignees"]], [label["name"] for label in issue["labels"][1:]]

    return night


def test_peoples_changes_stay_and_a_new_owner_is_added(night, github):
    assert night(1) == (["ann"], ["theirs"])
    [issue] = github.issues
    issue["assignees"] = [github.account("cy")]
    issue["labels"].pop()
    assert night(2) == (["cy"], [])
    assert night(3, owner="caller") == (["cy", "bob"], ["ours"])
    assert night(4) == (["cy", "bob"], ["ours"])


def test_a_cause_goes_to_the_owners_of_its_parts_and_not_to_all_who_could_act(night):
    actions = [{"party": party, "advice": "Act."} for party in ("upstream", "project")]
    assert night(1, owner="caller", actions=actions) == (["bob"], ["ours"])
    parts = [reports.failure(reports.ROPE, owner=owner) for owner in ("upstream", "caller")]
    assert night(2, parts=parts) == (["bob", "ann"], ["ours", "theirs"])


def test_a_refused_name_costs_neither_the_issue_nor_the_other_names(night, github, capsys):
    routes = IssueRoutes(upstream={"assignees": ["new", "ann"], "labels": ["x" * 51, "theirs"]})
    assert night(1, routes) == (["ann"], ["theirs"])
    warnings = capsys.readouterr().err
    assert "was not assigned to new" in warnings
    assert "did not get the label xxx" in warnings
    github.add_user("new")
    assert night(2, routes) == (["ann", "new"], ["theirs"])


def test_a_dismissed_issue_is_given_to_nobody(night, github):
    night(1, IssueRoutes())
    github.issues[0].update(state="closed", state_reason="not_planned")
    assert night(2) == ([], [])


def test_the_keys_are_triages_owners():
    assert tuple(IssueRoutes.model_fields) == get_args(Owner)
    with pytest.raises(ConfigError, match=r"config\.yaml:3: unknown key 'upstrem'") as refusal:
        Document.read(InMemoryFile(Path("config.yaml"), "issues:\n  caller:\n  upstrem: {labels: a}")).parse(Settings)
    assert refusal.value.hint == "Did you mean upstream?"
