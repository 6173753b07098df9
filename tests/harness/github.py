"""A loopback GitHub with one repository. Its state is dicts in the API's own shapes, which a test may edit.

This file holds the state and the events. `github_server.py` serves it over HTTP, and `github_endpoints.py` has what
each operation does.
"""

import datetime
import hashlib
import itertools
import json
from pathlib import Path

from harness import openapi
from harness.github_endpoints import BOT
from harness.github_server import FAULT_KINDS, REPOSITORY_ID, ApiServer, Fault

SITE = "https://github.invalid"
_PERMISSIONS = ("actions", "contents", "issues", "pull-requests", "statuses")


def _now():
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"


def _pick(mapping, *keys):
    return {key: mapping[key] for key in keys if key in mapping}


class GitHub:
    """The repository's state, and a running server for it. Each `add_` method returns what it has added."""

    def __init__(self, description, folder, repository="acme/engine"):
        self.description = description
        self.folder = folder  # for the files of events
        self.repository = repository
        self.page_size = 2  # small, so that nearly every list has several pages
        self.largest_tree = 100_000

        self.roles = {}  # login -> role
        self.tokens = {}  # token -> its permissions
        self.commits = {}  # SHA -> {path: bytes}
        self.branches = {}  # name -> SHA
        self.threads = {}  # number -> an issue, or the issue's side of a pull request
        self.pulls = {}  # by number
        self.comments = {}  # by id
        self.runs = {}  # by id
        self.statuses = {}  # SHA -> its statuses, oldest first
        self.artifacts = []
        self.artifact_folders = {}  # run id -> the folder from which a later run can download its artifacts

        self.requests = []  # all that were received
        self.faults = []  # those that are still to happen
        self.violations = []  # departures from GitHub's description, each of which fails the test

        self._ids = itertools.count(1001)
        self.token = self.add_token(dict.fromkeys(_PERMISSIONS, "write"))
        self.read_only_token = self.add_token(dict.fromkeys(_PERMISSIONS, "read"))
        self.add_commit(branch="main")
        self._server = ApiServer(self)
        self.url = self._server.url

    def close(self):
        """Stop the server, and fail if any request or answer departed from GitHub's description."""
        self._server.close()
        assert not self.violations, "\n".join(self.violations)

    @property
    def env(self):
        """The variables that point a client at this server."""
        return {
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": SITE,
            "GITHUB_REPOSITORY": self.repository,
            "GITHUB_TOKEN": self.token,
        }

    @property
    def issues(self):
        """The issues that are not pull requests, oldest first."""
        return [issue for issue in self.threads.values() if "pull_request" not in issue]

    @property
    def writes(self):
        """The requests that tried to change something."""
        return [request for request in self.requests if request.method != "GET"]

    def comments_on(self, number, author=None):
        """Return the comments on an issue or pull request, oldest first."""
        comments = [comment for comment in self.comments.values() if comment["issue_url"].endswith(f"/issues/{number}")]
        if author is None:
            return comments
        return [comment for comment in comments if comment["user"]["login"] == author]

    def status_history(self, sha):
        """Return the context and state of every status that a commit has had, oldest first."""
        return [(status["context"], status["state"]) for status in self.statuses.get(sha, [])]

    def fail(self, kind, operation=None, *, times=1, wait=1):
        """Spoil the next requests, or the next of one operationId. A kind that ends in -after lets them take effect."""
        assert kind in FAULT_KINDS
        assert operation is None or operation in self.description.operations
        self.faults += [Fault(kind, operation, wait) for _ in range(times)]

    def add_token(self, permissions):
        """Make a token. Its permissions are as in a workflow, such as {"pull-requests": "write"}."""
        token = f"ghs_{next(self._ids):x<36}"
        self.tokens[token] = permissions
        return token

    def add_user(self, login, role="write"):
        """Make a user a collaborator. Anyone else is a stranger."""
        self.roles[login] = role

    def account(self, login):
        """Return the API's object for a user, or for an app if the login ends in [bot]."""
        example = self.description.example("issues/create-comment", 201)["user"]
        return example | {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def add_commit(self, files=None, *, branch=None):
        """Make a commit with main's files and these, and return its SHA."""
        tree = dict(self.commits.get(self.branches.get("main"), {}))
        for path, data in (files or {}).items():
            tree[path] = data.encode() if isinstance(data, str) else data
        sha = hashlib.sha1(str(next(self._ids)).encode()).hexdigest()
        self.commits[sha] = tree
        if branch:
            self.branches[branch] = sha
        return sha

    def add_issue(self, title, body="", *, labels=(), state="open", author=BOT):
        """Add an issue under the next free number."""
        number = len(self.threads) + 1
        issue = self.description.example("issues/create", 201) | {
            "id": next(self._ids),
            "number": number,
            "title": title,
            "body": body,
            "state": state,
            "state_reason": "completed" if state == "closed" else None,
            "labels": [{"name": name} for name in labels],
            "assignees": [],
            "user": self.account(author),
            "html_url": f"{SITE}/{self.repository}/issues/{number}",
            "created_at": _now(),
        }
        issue.pop("pull_request", None)
        self.threads[number] = issue
        return issue

    def add_pull(self, files=None, *, author="author", fork=False, state="open", labels=()):
        """Add a pull request into main that changes these files. `fork` is True, False or "deleted"."""
        issue = self.add_issue("A change", labels=labels, state=state, author=author)
        number = issue["number"]
        page = f"{SITE}/{self.repository}/pull/{number}"
        issue["pull_request"] = {
            "url": f"{self.url}/repos/{self.repository}/pulls/{number}",
            "html_url": page,
            "diff_url": f"{page}.diff",
            "patch_url": f"{page}.patch",
        }
        base_repo = self._repository_object(self.repository)
        head_repos = {False: base_repo, True: self._repository_object(f"{author}/fork"), "deleted": None}
        head = {"ref": f"change-{number}", "sha": self.add_commit(files), "repo": head_repos[fork]}
        base = {"ref": "main", "sha": self.branches["main"], "repo": base_repo}
        example = self.description.example("pulls/get")
        self.pulls[number] = example | {
            **_pick(issue, "number", "title", "state", "user"),
            "html_url": page,
            "head": example["head"] | head,
            "base": example["base"] | base,
        }
        return self.pulls[number]

    def push(self, number, files=None):
        """Give a pull request a new head, and return its SHA."""
        sha = self.add_commit(files)
        self.pulls[number]["head"]["sha"] = sha
        return sha

    def add_comment(self, number, body, author):
        """Add a comment without starting a run. `comment_event` does both."""
        comment_id = next(self._ids)
        self.comments[comment_id] = self.description.example("issues/create-comment", 201) | {
            "id": comment_id,
            "body": body,
            "user": self.account(author),
            "issue_url": f"{self.url}/repos/{self.repository}/issues/{number}",
            "html_url": f"{self.threads[number]['html_url']}#issuecomment-{comment_id}",
            "created_at": _now(),
        }
        return self.comments[comment_id]

    def add_status(self, sha, state, context="default", description=None, target_url=None):
        """Set a status on a commit, as the workflow's token would."""
        status = self.description.example("repos/create-commit-status", 201) | {
            "id": next(self._ids),
            "state": state,
            "context": context,
            "description": description,
            "target_url": target_url,
            "creator": self.account(BOT),
            "created_at": _now(),
        }
        self.statuses.setdefault(sha, []).append(status)
        return status

    def add_run(self, workflow="ci-tool-bot.yml", *, event="issue_comment", conclusion=None):
        """Add an Actions run on main. Without a conclusion it is still going."""
        run_id = next(self._ids)
        self.runs[run_id] = self.description.example("actions/get-workflow-run") | {
            "id": run_id,
            "path": f".github/workflows/{workflow}",
            "event": event,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "head_branch": "main",
            "head_sha": self.branches["main"],
            "html_url": f"{SITE}/{self.repository}/actions/runs/{run_id}",
            "created_at": _now(),
        }
        return self.runs[run_id]

    def add_artifact(self, run, name, *, expired=False):
        """List an artifact as uploaded by this run. It has no files."""
        artifact = self.description.example("actions/list-artifacts-for-repo")["artifacts"][0] | {
            "id": next(self._ids),
            "name": name,
            "expired": expired,
            "workflow_run": _pick(run, "id", "head_branch", "head_sha"),
        }
        self.artifacts.append(artifact)
        return artifact

    def comment_event(self, number, body, author):
        """Add a comment, and return the variables of a step in the bot's run that it starts."""
        comment = self.add_comment(number, body, author)
        issue = _pick(
            self.threads[number], "id", "number", "title", "body", "state", "html_url", "user", "pull_request"
        )
        payload = {"action": "created", "issue": issue, "comment": comment}
        return self._start_run(self.add_run(), payload, actor=author, webhook="issue-comment-created")

    def schedule_event(self, cron="17 3 * * *"):
        """Return the variables of a step in a nightly run that cron starts."""
        run = self.add_run("ci-tool-nightly.yml", event="schedule")
        # The description has no schema for this event.
        return self._start_run(run, {"schedule": cron, "workflow": run["path"]}, actor="maintainer", webhook=None)

    def dispatch_event(self, inputs=None):
        """Return the variables of a step in a nightly run that a maintainer starts by hand."""
        run = self.add_run("ci-tool-nightly.yml", event="workflow_dispatch")
        payload = {"inputs": inputs, "ref": f"refs/heads/{run['head_branch']}", "workflow": run["path"]}
        return self._start_run(run, payload, actor="maintainer", webhook="workflow-dispatch")

    def _repository_object(self, full_name):
        """Return the API's object for this repository or a fork of it."""
        owner, _, name = full_name.partition("/")
        is_fork = full_name != self.repository
        return self.description.example("pulls/get")["base"]["repo"] | {
            "id": REPOSITORY_ID + 1 if is_fork else REPOSITORY_ID,
            "name": name,
            "full_name": full_name,
            "owner": self.account(owner),
            "fork": is_fork,
            "default_branch": "main",
            "html_url": f"{SITE}/{full_name}",
        }

    def _start_run(self, run, payload, *, actor, webhook):
        """Write the event's file, checked against the schema of `webhook`, and return the variables of a step."""
        payload = payload | {"repository": self._repository_object(self.repository), "sender": self.account(actor)}
        if webhook:
            schema = self.description.webhooks[webhook]
            payload = openapi.with_required_fields(schema, payload)
            openapi.check(f"the {run['event']} event", schema, payload)
        folder = self.folder / f"event-{next(self._ids)}"
        folder.mkdir(parents=True)
        (folder / "event.json").write_text(json.dumps(payload))
        (folder / "output").touch()
        (folder / "summary.md").touch()
        ref = f"refs/heads/{run['head_branch']}"
        return self.env | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": actor,
            "GITHUB_EVENT_NAME": run["event"],
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_REF": ref,
            "GITHUB_REF_NAME": run["head_branch"],
            "GITHUB_RUN_ATTEMPT": str(run["run_attempt"]),
            "GITHUB_RUN_ID": str(run["id"]),
            "GITHUB_SHA": run["head_sha"],
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_WORKFLOW_REF": f"{self.repository}/{run['path']}@{ref}",
        }


def read_outputs(path):
    """Read a GITHUB_OUTPUT file as the runner does: lines of NAME=VALUE, or NAME<<END and the lines up to END."""
    outputs = {}
    with Path(path).open(encoding="utf-8", newline="\n") as file:
        lines = (line.removesuffix("\n") for line in file)
        for line in lines:
            name, _, value = line.partition("=")
            if "<<" in name:
                name, _, end = line.partition("<<")
                value = "\n".join(iter(lines.__next__, end))
            outputs[name] = value
    return outputs
