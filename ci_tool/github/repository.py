"""Reads and writes one GitHub repository. Secrets are masked in all the text that is sent."""

import base64
import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from ci_tool.base import redact
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.text import printable, shorten
from ci_tool.github.client import GitHubClient
from ci_tool.github.model import (
    ActionsRun,
    ApiObject,
    Artifact,
    Comment,
    CommitStatus,
    FileContent,
    GitTree,
    Issue,
    PullRequest,
    StatusState,
    UserPermission,
    new_post_marker,
)
from ci_tool.github.responses import ApiError

_Model = TypeVar("_Model", bound=ApiObject)

# GitHub's limits, in characters.
LONGEST_DESCRIPTION = 140
_LONGEST_TITLE = 256

_ISSUES_TO_SEARCH = 100  # the newest ones, for an issue whose creation got no answer
# OWNER/NAME, where NAME is not `.` or `..`.
_REPOSITORY_NAME = re.compile(r"[\w-]+/(?!\.\.?$)[\w.-]+", re.ASCII)
# Characters of four bytes in UTF-8, as most emoji are. GitHub refuses a status that holds one.
_FOUR_BYTE_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


class Repository:
    """The operations that ci-tool needs on one repository. No retry creates a comment, status or issue twice."""

    def __init__(self, client: GitHubClient, name: str) -> None:
        if not _REPOSITORY_NAME.fullmatch(name):
            shown = repr(name) if name else "not set"
            raise UsageError(f"GITHUB_REPOSITORY is {shown}", "Set it to OWNER/NAME.")
        self._name = name
        self._client = client
        self._root = f"/repos/{name}"

    @classmethod
    def from_environment(cls) -> Self:
        """Open the repository that GITHUB_REPOSITORY names."""
        return cls(GitHubClient.from_environment(), os.environ.get("GITHUB_REPOSITORY", ""))

    def can_write(self, login: str) -> bool:
        """Whether this user may push to the repository. One whom GitHub does not know may not."""
        with _ignore_refusal(404):
            data = self._client.get(f"{self._root}/collaborators/{_path_segment(login)}/permission")
            return _parse(UserPermission, data).permission in ("admin", "write")
        return False

    def pull_request(self, number: int) -> PullRequest:
        """Fetch a pull request as it is now. Its head may have moved since the event."""
        return _parse(PullRequest, self._client.get(f"{self._root}/pulls/{number}"))

    def file(self, path: str, ref: str) -> bytes | None:
        """Return a file's contents at a branch or commit, or None if no file is at that path."""
        quoted_path = "/".join(_path_segment(part) for part in path.split("/"))
        try:
            data = self._client.get(f"{self._root}/contents/{quoted_path}", {"ref": ref})
        except ApiError as error:
            # A missing commit is a 404 too, and must not pass for a missing file.
            if error.status == 404 and "No commit found" not in error.message:
                return None
            raise
        if not isinstance(data, dict) or data.get("type") != "file":
            return None
        content = _parse(FileContent, data)
        if content.encoding != "base64":  # as for every file over 1 MB
            content = _parse(FileContent, self._client.get(f"{self._root}/git/blobs/{_path_segment(content.sha)}"))
        return base64.b64decode(content.content)

    def tree(self, ref: str) -> dict[str, str | None]:
        """Return the path of every file at a branch or commit, with the hash of its contents."""
        listing = _parse(GitTree, self._client.get(f"{self._root}/git/trees/{_path_segment(ref)}", {"recursive": 1}))
        if listing.truncated:
            raise CannotTest(
                f"{self._name} has too many files for GitHub to list", "The bot needs that list to find the pins."
            )
        return {entry.path: entry.sha for entry in listing.tree if entry.type == "blob"}

    def comments(self, number: int) -> list[Comment]:
        """List the comments on an issue or pull request, oldest first."""
        return [_parse(Comment, item) for item in self._client.get_list(f"{self._root}/issues/{number}/comments")]

    def create_comment(self, number: int, body: str) -> Comment:
        """Post a comment on an issue or pull request."""
        path = f"{self._root}/issues/{number}/comments"
        marker = new_post_marker()

        def find_created() -> Any:
            return _find_post(self._client.get_list(path), marker)

        return _parse(Comment, self._client.post(path, {"body": _masked(body) + marker}, find_created=find_created))

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        """Replace the text of a comment."""
        path = f"{self._root}/issues/comments/{comment_id}"
        return _parse(Comment, self._client.patch(path, {"body": _masked(body)}))

    def statuses(self, sha: str) -> list[CommitStatus]:
        """List every status that was ever set on a commit, newest first."""
        items = self._client.get_list(f"{self._root}/commits/{_path_segment(sha)}/statuses")
        return [_parse(CommitStatus, item) for item in items]

    def current_status(self, sha: str, context: str) -> CommitStatus | None:
        """Return the status that GitHub shows for this context. Like GitHub, this ignores the context's case."""
        for status in self.statuses(sha):
            if status.context.lower() == context.lower():
                return status
        return None

    def create_status(
        self, sha: str, *, context: str, state: StatusState, description: str, target_url: str
    ) -> CommitStatus:
        """Set a status on a commit. The description is cut to the one short line that GitHub accepts."""
        description = _one_line(_FOUR_BYTE_CHARACTER.sub("", description), LONGEST_DESCRIPTION)
        fields = {"state": state, "context": context, "description": description, "target_url": target_url}

        def find_created() -> CommitStatus | None:
            # A status can hide no marker, but one that already says the same is as good as ours.
            status = self.current_status(sha, context)
            if status is None:
                return None
            if (status.state, status.description or "", status.target_url) != (state, description, target_url):
                return None
            return status

        path = f"{self._root}/statuses/{_path_segment(sha)}"
        return _parse(CommitStatus, self._client.post(path, fields, find_created=find_created))

    def issues(self, label: str, state: Literal["open", "all"]) -> list[Issue]:
        """List the issues that have this label, newest first and without pull requests."""
        items = self._client.get_list(f"{self._root}/issues", {"labels": label, "state": state})
        return [_parse(Issue, item) for item in items if "pull_request" not in item]

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> Issue:
        """Open an issue. The title is cut to GitHub's limit, but the body has to fit already."""
        path = f"{self._root}/issues"
        marker = new_post_marker()
        fields = {"title": _one_line(title, _LONGEST_TITLE), "body": _masked(body) + marker, "labels": list(labels)}

        def find_created() -> Any:
            newest_first = self._client.get_list(path, {"state": "all", "sort": "created", "direction": "desc"})
            return _find_post(itertools.islice(newest_first, _ISSUES_TO_SEARCH), marker)

        return _parse(Issue, self._client.post(path, fields, find_created=find_created))

    def edit_issue(self, number: int, body: str) -> Issue:
        """Replace the text of an issue, and leave its title as it is."""
        return self._update_issue(number, body=_masked(body))

    def add_assignee(self, number: int, login: str) -> bool:
        """Add to an issue's assignees, and return whether GitHub did. It ignores one whom it cannot assign."""
        data = self._client.post(f"{self._root}/issues/{number}/assignees", {"assignees": [login]}, find_created=None)
        return any(account.login.lower() == login.lower() for account in _parse(Issue, data).assignees or ())

    def add_label(self, number: int, label: str) -> None:
        """Add to an issue's labels."""
        self._client.post(f"{self._root}/issues/{number}/labels", {"labels": [label]}, find_created=None)

    def close_issue(self, number: int) -> Issue:
        """Close an issue as completed."""
        return self._update_issue(number, state="closed", state_reason="completed")

    def close_as_duplicate(self, number: int) -> Issue:
        """Close an issue, and do not call it fixed."""
        return self._update_issue(number, state="closed", state_reason="duplicate")

    def reopen_issue(self, number: int) -> Issue:
        """Open a closed issue again."""
        return self._update_issue(number, state="open", state_reason="reopened")

    def run(self, run_id: int) -> ActionsRun:
        """Fetch an Actions run. One that was deleted raises ApiError with the status 404."""
        return _parse(ActionsRun, self._client.get(f"{self._root}/actions/runs/{run_id}"))

    def cancel_run(self, run_id: int) -> None:
        """Cancel an Actions run, unless it has already ended."""
        with _ignore_refusal(409):
            self._client.post(f"{self._root}/actions/runs/{run_id}/cancel", None, find_created=None)

    def artifacts(self, name: str) -> Iterator[Artifact]:
        """Yield the artifacts of this name from all runs, including those of forks and expired ones."""
        for item in self._client.get_list(f"{self._root}/actions/artifacts", {"name": name}, key="artifacts"):
            yield _parse(Artifact, item)

    def delete_artifact(self, artifact_id: int) -> None:
        """Delete an artifact, unless it is gone already."""
        with _ignore_refusal(404):
            self._client.delete(f"{self._root}/actions/artifacts/{artifact_id}")

    def _update_issue(self, number: int, **fields: str) -> Issue:
        return _parse(Issue, self._client.patch(f"{self._root}/issues/{number}", fields))


@contextlib.contextmanager
def _ignore_refusal(status: int) -> Iterator[None]:
    """Leave the block quietly if GitHub refuses a request with this HTTP status."""
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise


def _parse(model: type[_Model], data: Any) -> _Model:
    """Validate GitHub's JSON, and name the first wrong field if it does not fit the model."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, [model.__name__, *problem["loc"]]))
        raise CannotTest(
            f"GitHub's answer is not as expected: {field}: {problem['msg']}", "Check GITHUB_API_URL."
        ) from None


def _path_segment(text: str) -> str:
    """Quote text as one segment of a URL's path."""
    if text in ("", ".", ".."):  # these would lead to another endpoint
        raise UsageError(f"{text!r} cannot be part of a name or path on GitHub", "Give it from the repository's root.")
    return quote(text, safe="")


def _find_post(posts: Iterable[Any], marker: str) -> Any:
    """Return the JSON of the comment or issue that holds the marker, or None."""
    for post in posts:
        if marker.strip() in (post.get("body") or ""):
            return post
    return None


def _masked(text: str) -> str:
    """Return the text without secrets and control characters."""
    return redact.text(printable(text))


def _one_line(text: str, limit: int) -> str:
    """Mask the text, and squeeze it into one line of at most `limit` characters."""
    return shorten(" ".join(_masked(text).split()), limit)
