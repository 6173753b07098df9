"""Runs a workflow file against the loopback GitHub, with each `run:` line exactly as the file spells it.

It knows as much of Actions as these workflows use. The marketplace's actions are played by a few lines each.
"""

import fnmatch
import itertools
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import yaml

from ci_tool.github.scaffold import scaffold
from ci_tool.survey.model import ProjectSurvey
from harness.actions_expressions import expand, should_run
from harness.github import read_outputs


def files_from_init(folder):
    """Return the files that `ci-tool init` writes into an empty folder, without its copy of ci-tool."""
    folder.mkdir(exist_ok=True)
    files = scaffold(folder, "ci-tool", ProjectSurvey())
    return {str(file.path.relative_to(folder)): file.path.read_bytes() for file in files}


class ImitatedRun:
    """Runs the jobs of an event's workflow one after another, and keeps what they left.

    `event` comes from one of the `GitHub`'s events. `after` maps a job's name to a function that is called with this
    object once the job has ended. The jobs that follow `last_job` are not reached.
    """

    def __init__(self, github, tool, event, *, after=None, last_job=None):
        self._github = github
        self._tool = tool
        self._event = event
        self._folder = Path(event["GITHUB_EVENT_PATH"]).parent
        self._payload = json.loads(Path(event["GITHUB_EVENT_PATH"]).read_text())
        self._numbers = itertools.count()  # for the names of files and folders

        self.artifacts = self._folder / "artifacts"  # has a folder for each
        self.jobs = {}  # name -> its result and outputs, as the `needs` context gives them
        self.permissions = {}  # job's name -> those of its token
        self.downloads = {}  # shard's name -> the names of the artifacts that its job has downloaded
        self.log = ""  # the output of all steps
        self.summary = ""  # their summaries

        self._install_ci_tool()
        path = event["GITHUB_WORKFLOW_REF"].removeprefix(f"{github.repository}/").partition("@")[0]
        workflow = self._read_workflow(path)
        inputs = self._inputs(workflow)
        for name, job in workflow["jobs"].items():
            self.jobs[name] = self._run_job(name, job, inputs)
            if after and name in after:
                after[name](self)
            if name == last_job:
                break

    @property
    def results(self):
        """How each job ended that was not skipped."""
        return {name: job["result"] for name, job in self.jobs.items() if job["result"] != "skipped"}

    @property
    def report(self):
        """The merged report that the last job has uploaded."""
        return json.loads((self.artifacts / "report/report.json").read_text())

    def _install_ci_tool(self):
        """Stand in for the install-ci-tool action, with a script that starts the checkout's ci-tool."""
        program = self._folder / "bin/ci-tool"
        program.parent.mkdir()
        program.write_text(f'#!/bin/sh\nexec {shlex.join(self._tool.program)} "$@"\n')
        program.chmod(0o755)

    def _read_workflow(self, path):
        return yaml.safe_load(self._github.commits[self._event["GITHUB_SHA"]][path.removeprefix("./")])

    def _inputs(self, workflow):
        """Return the inputs that the event gives, and the defaults of the others."""
        trigger = workflow[True][self._event["GITHUB_EVENT_NAME"]]  # YAML reads the key `on` as true
        defaults = {}
        if isinstance(trigger, dict):
            defaults = {name: declared["default"] for name, declared in trigger.get("inputs", {}).items()}
        return defaults | (self._payload.get("inputs") or {})

    def _run_job(self, name, job, inputs):
        github_context = {
            "event": self._payload,
            "event_name": self._event["GITHUB_EVENT_NAME"],
            "ref": self._event["GITHUB_REF"],
            "run_attempt": self._event.get("GITHUB_RUN_ATTEMPT", "1"),
        }
        needs = {needed: self.jobs[needed] for needed in job.get("needs", ())}
        contexts = {"github": github_context, "needs": needs, "inputs": inputs}
        after_failure = any(needed["result"] != "success" for needed in needs.values())
        if not should_run(job, contexts, after_failure=after_failure):
            return {"result": "skipped", "outputs": {}}
        self.permissions[name] = job["permissions"]
        github_context["token"] = self._github.add_token(job["permissions"])
        if "steps" in job:
            return self._run_steps(job, contexts)
        return self._call_matrix_workflow(job, contexts)

    def _call_matrix_workflow(self, caller, caller_contexts):
        """Run a job that uses another workflow, whose one job has a matrix."""
        assert "secrets" not in caller
        [job] = self._read_workflow(caller["uses"])["jobs"].values()
        contexts = {"github": caller_contexts["github"], "inputs": expand(caller["with"], caller_contexts)}
        strategy = expand(job["strategy"], contexts)
        result = "success"
        for entry in strategy["matrix"]["include"]:
            entry_contexts = contexts | {"matrix": entry}
            assert expand(job["runs-on"], entry_contexts)
            if strategy["fail-fast"] and result == "failure":
                continue
            if self._run_steps(job, entry_contexts)["result"] == "failure":
                result = "failure"
        return {"result": result, "outputs": {}}

    def _run_steps(self, job, contexts):
        """Run a job's steps in empty folders, as on a fresh runner."""
        home = self._folder / f"job-{next(self._numbers)}"
        (home / "work").mkdir(parents=True)
        (home / "temp").mkdir()
        contexts = contexts | {"runner": {"temp": str(home / "temp")}, "steps": {}}
        downloads = self.downloads.setdefault(contexts.get("matrix", {}).get("name"), [])
        result = "success"
        for step in job["steps"]:
            if not should_run(step, contexts, after_failure=result == "failure"):
                continue
            if "run" in step:
                assert "${{" not in step["run"], "an expression in a script would let its value run as code"
                passed = self._run_script(expand(step, contexts), home, contexts)
            else:
                passed = self._play_action(expand(step, contexts), home / "work", downloads)
            if not passed and not step.get("continue-on-error"):
                result = "failure"
        return {"result": result, "outputs": expand(job.get("outputs", {}), contexts)}

    def _run_script(self, step, home, contexts):
        """Run a `run:` step, add its outputs to the contexts, and return whether it passed."""
        outputs = home / f"output-{next(self._numbers)}"
        summary = home / f"summary-{next(self._numbers)}"
        outputs.touch()
        summary.touch()
        env = self._tool.env | self._event
        del env["GITHUB_TOKEN"]  # a step has it only if its own `env` says so
        env |= {
            "GITHUB_OUTPUT": outputs,
            "GITHUB_STEP_SUMMARY": summary,
            "GITHUB_WORKSPACE": home / "work",
            "PATH": f"{self._folder / 'bin'}{os.pathsep}{env['PATH']}",
            "RUNNER_TEMP": home / "temp",
            **step.get("env", {}),
        }
        process = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=home / "work" / step.get("working-directory", ""),
            env={name: str(value or "") for name, value in env.items()},
            capture_output=True,
            text=True,
        )
        assert not process.stderr, "the runner does not keep two streams in order"
        assert "internal error" not in process.stdout, process.stdout
        self.log += process.stdout
        self.summary += summary.read_text()
        outcome = "failure" if process.returncode else "success"
        contexts["steps"][step.get("id")] = {"outputs": read_outputs(outputs), "outcome": outcome}
        return process.returncode == 0

    def _play_action(self, step, workspace, downloads):
        """Do what a `uses:` step would, and return whether it passed."""
        options = step.get("with", {})
        path = workspace / options.get("path", "")
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                self._check_out(path, options)
            case "actions/upload-artifact":
                self._upload(path, options["name"])
            case "actions/download-artifact":
                return self._download(path, options, downloads)
            case local_action:
                assert (workspace / local_action / "action.yml").is_file()
        return True

    def _check_out(self, folder, options):
        assert options["persist-credentials"] is False
        sha = options.get("ref") or self._event["GITHUB_SHA"]
        files = self._github.commits[sha] | {".git/HEAD": sha.encode()}
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    def _upload(self, path, name):
        """Copy the files at a path, whose last part may be a pattern. Without any file there is no artifact."""
        root = path if path.is_dir() else path.parent
        files = [file for match in path.parent.glob(path.name) for file in (match, *match.rglob("*")) if file.is_file()]
        assert not (self.artifacts / name).exists()
        for file in files:
            target = self.artifacts / name / file.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        if files:
            run_id = int(self._event["GITHUB_RUN_ID"])
            self._github.artifact_folders[run_id] = self.artifacts
            self._github.add_artifact(self._github.runs[run_id], name)

    def _download(self, folder, options, downloads):
        """Copy the artifacts into the folder. A name must match one, but a pattern need not."""
        source = self.artifacts
        if "run-id" in options:
            source = self._github.artifact_folders[int(options["run-id"])]
        pattern = options.get("pattern") or options["name"]
        artifacts = [artifact for artifact in source.glob("*") if fnmatch.fnmatch(artifact.name, pattern)]
        downloads += sorted(artifact.name for artifact in artifacts)
        keep_apart = len(artifacts) > 1 and not options.get("merge-multiple")
        for artifact in artifacts:
            target = folder / artifact.name if keep_apart else folder
            shutil.copytree(artifact, target, dirs_exist_ok=True)
        if not keep_apart:
            names = [file.relative_to(each) for each in artifacts for file in each.rglob("*") if file.is_file()]
            assert len(names) == len(set(names)), "the action writes them all at once, and would mix their bytes"
        return bool(artifacts) or "pattern" in options


def active_commands(log):
    """Return the names of the workflow commands in a log that the runner would obey, such as ::error."""
    commands = []
    resume_line = None  # set while commands are stopped
    for line in log.splitlines():
        if resume_line:
            if line.strip() == resume_line:
                resume_line = None
        elif line.startswith("::stop-commands::"):
            resume_line = f"::{line.removeprefix('::stop-commands::')}::"
        elif line.lstrip().startswith("::") or "##[" in line:
            commands.append(line.partition(" ")[0])
    return commands
