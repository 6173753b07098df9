"""Typed views of GitHub's answers, with only the fields that ci-tool reads."""

import datetime
import re
import secrets
from typing import Annotated, Any, Literal

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

StatusState = Literal["error", "failure", "pending", "success"]

# What `new_post_marker` returns, at the very end of a body.
_POST_MARKER = re.compile(r"\n\n<!-- ci-tool-post [0-9a-f]{32} -->\s*\Z")


def new_post_marker() -> str:
    """Return a unique hidden comment to end a new post with, so that the post can be found if the answer is lost.

    Reading the post takes the marker off again.
    """
    return f"\n\n<!-- ci-tool-post {secrets.token_hex(16)} -->"


def _without_post_marker(body: str | None) -> str:
    return _POST_MARKER.sub("", body or "")


def json_field(*path: str, default: Any = ...) -> Any:
    """Declare a field that is read from this path in GitHub's JSON. Without a default, it is required."""
    return Field(default, validation_alias=AliasPath(*path))


class ApiObject(BaseModel):
    """The base of the read-only objects that come from GitHub."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)


class Account(ApiObject):
    """A user."""

    login: str


class UserPermission(ApiObject):
    """What one user may do in the repository."""

    permission: str  # admin, write, read or none


class PullRequest(ApiObject):
    """A pull request. Its head is the proposed commit, and its base is the branch that it would be merged into."""

    number: int
    state: str  # open or closed
    head_sha: str = json_field("head", "sha")
    head_repo: str | None = json_field("head", "repo", "full_name", default=None)  # None once the fork is deleted
    base_ref: str = json_field("base", "ref")
    base_repo: str = json_field("base", "repo", "full_name")

    @property
    def is_fork(self) -> bool:
        """Whether the head comes from another repository, to which a stranger may push."""
        return self.head_repo != self.base_repo


class FileContent(ApiObject):
    """The contents of one file."""

    sha: str  # git's hash of the contents
    encoding: str  # base64, unless the file is too large to come in this answer
    content: str


class TreeEntry(ApiObject):
    """A file, folder or submodule of a commit."""

    path: str
    type: str  # blob for a file
    sha: str | None = None


class GitTree(ApiObject):
    """The listing of a commit."""

    truncated: bool  # GitHub left entries out, since there are too many
    tree: tuple[TreeEntry, ...]


class _Post(ApiObject):
    """What comments and issues have in common."""

    body: Annotated[str, BeforeValidator(_without_post_marker)] = ""
    url: str = json_field("html_url")
    author: str = json_field("user", "login", default="ghost")  # ghost is GitHub's name for a deleted account
    author_type: str = json_field("user", "type", default="User")

    @property
    def is_by_bot(self) -> bool:
        """Whether an app wrote it, as it does for a workflow's token."""
        return self.author_type == "Bot"


class Comment(_Post):
    """A comment on an issue or a pull request."""

    id: int  # a later comment has a higher one


class Issue(_Post):
    """An issue. GitHub's API counts pull requests among them, but `Repository.issues` leaves those out."""

    number: int
    title: str
    state: str  # open or closed
    state_reason: str | None = None  # such as completed, not_planned or duplicate
    assignees: tuple[Account, ...] | None = None

    @property
    def is_open(self) -> bool:
        """Whether nobody has closed it, or it was reopened."""
        return self.state == "open"

    @property
    def was_fixed(self) -> bool:
        """Whether it was closed as done, and not dismissed."""
        return not self.is_open and self.state_reason not in ("not_planned", "duplicate")


class CommitStatus(ApiObject):
    """A mark on a commit. Of all those with one context, GitHub shows only the newest."""

    state: str  # a `StatusState`
    context: str  # its name, by which a branch's rules can require it
    description: str | None
    target_url: str | None  # the page that it links to
    created_at: datetime.datetime | None = None

    @property
    def has_verdict(self) -> bool:
        """Whether it tells of a pass or a failure, as opposed to a run that is pending or could not test."""
        return self.state in ("success", "failure")


class ActionsRun(ApiObject):
    """One run of an Actions workflow."""

    id: int
    path: str  # of the workflow's file
    event: str  # what started it, such as schedule or issue_comment
    url: str = json_field("html_url")


class Artifact(ApiObject):
    """A set of files that a job has uploaded."""

    id: int
    expired: bool  # GitHub still lists it, but has deleted the files
    run_id: int | None = json_field("workflow_run", "id", default=None)
