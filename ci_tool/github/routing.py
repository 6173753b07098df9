"""Gives a tracking issue the assignees and the labels that config.yaml names for the owners of its cause.

They are added to an issue that exists already, since GitHub refuses to create one whose assignee it does not accept.
Each name is given to an issue only once and none is ever taken away, so what people change afterwards stays.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ci_tool.base.errors import CiToolError
from ci_tool.config.settings import IssueRoutes
from ci_tool.github.issue_state import IssueState
from ci_tool.github.model import Issue
from ci_tool.github.repository import Repository
from ci_tool.report import github_actions
from ci_tool.report.model import Failure


@dataclass
class Router:
    """Routes the issues of one run. What GitHub refuses is a warning, and is tried again when the cause recurs."""

    repository: Repository
    routes: IssueRoutes

    def __post_init__(self) -> None:
        self._annotations = github_actions.Annotations()

    def route(self, issue: Issue, state: IssueState, failures: Iterable[Failure]) -> bool:
        """Add the names that the issue has never been given, and note them in its state. Return whether any were."""
        owners = [owner for failure in failures for owner in failure.owners]
        route = self.routes.for_owners(owners)
        given_before = len(state.given_assignees) + len(state.given_labels)
        # One request for each name, so that a name which is refused does not take the others with it.
        for login in route.assignees:
            if login.lower() not in state.given_assignees and self._assign(issue, login):
                state.given_assignees.append(login.lower())
        for label in route.labels:
            if label.lower() not in state.given_labels and self._label(issue, label):
                state.given_labels.append(label.lower())
        return len(state.given_assignees) + len(state.given_labels) > given_before

    def _assign(self, issue: Issue, login: str) -> bool:
        try:
            if self.repository.add_assignee(issue.number, login):
                return True
            reason = "GitHub assigns only people with access to the repository, and ten at most"
        except CiToolError as error:
            reason = error.message
        self._warn(f"{issue.url} was not assigned to {login}: {reason}")
        return False

    def _label(self, issue: Issue, label: str) -> bool:
        try:
            self.repository.add_label(issue.number, label)
        except CiToolError as error:
            self._warn(f"{issue.url} did not get the label {label}: {error.message}")
            return False
        return True

    def _warn(self, message: str) -> None:
        self._annotations.add("warning", f"{message}. See `issues` in config.yaml.", title="ci-tool")
