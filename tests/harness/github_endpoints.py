"""What the loopback GitHub does for each operation of GitHub's description.

A handler takes the `GitHub` and the request, and returns the HTTP status and the body of its answer.
"""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

BOT = "github-actions[bot]"
ENDPOINTS = {}  # operationId -> Endpoint

_LONGEST = {"body": 65536, "title": 256, "description": 140}  # GitHub's limits, in characters
_LONGEST_LABEL = 50
_LARGEST_INLINE_FILE = 2**20


@dataclass(frozen=True)
class Endpoint:
    """One operation that the loopback GitHub implements."""

    handler: Callable
    permissions: tuple[str, ...]  # the token needs any one of these


class Refusal(Exception):
    """An answer with an error status."""

    def __init__(self, status, message, headers=None, **fields):
        self.status = status
        self.headers = headers or {}
        self.body = {"message": message, **fields}


@dataclass
class Listing:
    """A body that the server splits into pages."""

    items: list
    key: str | None = None  # the field that holds the items, if they come inside an object


def _endpoint(operation, *permissions):
    """Register the decorated function as the handler of an operationId."""

    def register(handler):
        ENDPOINTS[operation] = Endpoint(handler, permissions)
        return handler

    return register


def _get_or_404(table, key):
    if key not in table:
        raise Refusal(404, "Not Found")
    return table[key]


def _refuse_long_text(fields):
    for name, limit in _LONGEST.items():
        if len(fields.get(name) or "") > limit:
            message = f"{name} is too long (maximum is {limit} characters)"
            problem = {"code": "custom", "field": name, "message": message}
            raise Refusal(422, "Validation Failed", errors=[problem], documentation_url="")


def _blob_sha(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def _encoded(data):
    return {"encoding": "base64", "content": base64.encodebytes(data).decode(), "size": len(data)}


def _files_at(github, ref):
    sha = github.branches.get(ref, ref)
    if sha not in github.commits:
        raise Refusal(404, f"No commit found for the ref {ref}")
    return github.commits[sha]


@_endpoint("repos/get-collaborator-permission-level")
def _get_permission(github, request):
    login = request.parameters["username"]
    role = _get_or_404(github.roles, login)
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return 200, {"permission": permission, "role_name": role, "user": github.account(login) | {"role_name": role}}


@_endpoint("pulls/get", "pull-requests", "contents")
def _get_pull(github, request):
    return 200, _get_or_404(github.pulls, request.parameters["pull_number"])


@_endpoint("repos/get-content", "contents")
def _get_content(github, request):
    files = _files_at(github, request.parameters.get("ref", "main"))
    path = request.parameters["path"]
    example = github.description.example("repos/get-content")
    if any(name.startswith(f"{path}/") for name in files):
        return 200, _folder_listing(files, path, example)
    data = _get_or_404(files, path)
    file = example | {"name": PurePosixPath(path).name, "path": path, "sha": _blob_sha(data)}
    if len(data) > _LARGEST_INLINE_FILE:
        return 200, file | {"encoding": "none", "content": ""}
    return 200, file | _encoded(data)


def _folder_listing(files, folder, example_file):
    example_entry = {key: value for key, value in example_file.items() if key not in ("content", "encoding")}
    children = {path.removeprefix(f"{folder}/").split("/")[0] for path in files if path.startswith(f"{folder}/")}
    entries = []
    for name in sorted(children):
        path = f"{folder}/{name}"
        entries.append(example_entry | {"name": name, "path": path, "type": "file" if path in files else "dir"})
    return entries


@_endpoint("git/get-blob", "contents")
def _get_blob(github, request):
    sha = request.parameters["file_sha"]
    blobs = {_blob_sha(data): data for files in github.commits.values() for data in files.values()}
    return 200, github.description.example("git/get-blob") | {"sha": sha} | _encoded(_get_or_404(blobs, sha))


@_endpoint("git/get-tree", "contents")
def _get_tree(github, request):
    files = _files_at(github, request.parameters["tree_sha"])
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents[:-1]}
    entries = [{"path": path, "type": "tree", "mode": "040000", "sha": "0" * 40} for path in sorted(folders)]
    entries += [{"path": path, "type": "blob", "mode": "100644", "sha": _blob_sha(files[path])} for path in files]
    if "recursive" not in request.parameters:
        entries = [entry for entry in entries if "/" not in entry["path"]]
    return 200, {"tree": entries[: github.largest_tree], "truncated": len(entries) > github.largest_tree}


@_endpoint("issues/list-comments", "issues", "pull-requests")
def _list_comments(github, request):
    thread = _get_or_404(github.threads, request.parameters["issue_number"])
    return 200, Listing(github.comments_on(thread["number"]))


@_endpoint("issues/create-comment", "issues", "pull-requests")
def _create_comment(github, request):
    _refuse_long_text(request.body)
    thread = _get_or_404(github.threads, request.parameters["issue_number"])
    return 201, github.add_comment(thread["number"], request.body["body"], BOT)


@_endpoint("issues/update-comment", "issues", "pull-requests")
def _update_comment(github, request):
    _refuse_long_text(request.body)
    comment = _get_or_404(github.comments, request.parameters["comment_id"])
    comment.update(request.body)
    return 200, comment


@_endpoint("repos/create-commit-status", "statuses")
def _create_status(github, request):
    _refuse_long_text(request.body)
    sha = request.parameters["sha"]
    if sha not in github.commits:
        raise Refusal(422, f"No commit found for SHA: {sha}")
    return 201, github.add_status(sha, **request.body)


@_endpoint("repos/list-commit-statuses-for-ref", "statuses")
def _list_statuses(github, request):
    ref = request.parameters["ref"]
    oldest_first = github.statuses.get(github.branches.get(ref, ref), [])
    return 200, Listing(oldest_first[::-1])


@_endpoint("issues/list-for-repo", "issues")
def _list_issues(github, request):
    wanted_state = request.parameters.get("state", "open")
    wanted_labels = set(request.parameters.get("labels", "").split(",")) - {""}
    issues = []
    for issue in github.threads.values():
        labels = {label["name"] for label in issue["labels"]}
        if wanted_state in ("all", issue["state"]) and wanted_labels <= labels:
            issues.append(issue)
    if request.parameters.get("direction") != "asc":
        issues.reverse()
    return 200, Listing(issues)


@_endpoint("issues/create", "issues")
def _create_issue(github, request):
    fields = request.body
    _refuse_long_text(fields)
    return 201, github.add_issue(fields["title"], fields.get("body"), labels=fields.get("labels", ()))


@_endpoint("issues/update", "issues")
def _update_issue(github, request):
    _refuse_long_text(request.body)
    issue = _get_or_404(github.threads, request.parameters["issue_number"])
    issue.update(request.body)
    return 200, issue


@_endpoint("issues/add-assignees", "issues")
def _add_assignees(github, request):
    issue = _get_or_404(github.threads, request.parameters["issue_number"])
    wanted = {login.lower() for login in request.body["assignees"]}
    added = [github.account(login) for login in github.roles if login.lower() in wanted]  # a stranger is ignored
    issue["assignees"] += [account for account in added if account not in issue["assignees"]]
    return 201, issue


@_endpoint("issues/add-labels", "issues")
def _add_labels(github, request):
    issue = _get_or_404(github.threads, request.parameters["issue_number"])
    names = request.body["labels"]
    if any(len(name) > _LONGEST_LABEL for name in names):
        raise Refusal(422, "Validation Failed", errors=[{"code": "invalid", "field": "name"}], documentation_url="")
    issue["labels"] += [{"name": name} for name in names if {"name": name} not in issue["labels"]]
    example = github.description.example("issues/add-labels")[0]
    return 200, [example | label for label in issue["labels"]]


@_endpoint("actions/get-workflow-run", "actions")
def _get_run(github, request):
    return 200, _get_or_404(github.runs, request.parameters["run_id"])


@_endpoint("actions/cancel-workflow-run", "actions")
def _cancel_run(github, request):
    run = _get_or_404(github.runs, request.parameters["run_id"])
    if run["status"] == "completed":
        raise Refusal(409, "The run has already ended")
    run.update(status="completed", conclusion="cancelled")
    return 202, {}


@_endpoint("actions/list-artifacts-for-repo", "actions")
def _list_artifacts(github, request):
    wanted_name = request.parameters.get("name")
    newest_first = [artifact for artifact in reversed(github.artifacts) if wanted_name in (None, artifact["name"])]
    return 200, Listing(newest_first, "artifacts")


@_endpoint("actions/delete-artifact", "actions")
def _delete_artifact(github, request):
    by_id = {artifact["id"]: artifact for artifact in github.artifacts}
    github.artifacts.remove(_get_or_404(by_id, request.parameters["artifact_id"]))
    return 204, None
