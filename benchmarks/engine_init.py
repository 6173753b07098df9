"""Runs `ci-tool init` on released engines, and then their pre-merge workflow, with no file edited.

The pin has to pass, and a release that breaks the engine has to fail. Otherwise this exits with 1.
It is meant for a machine with no GPU. docs/init.md has the results.
"""

import argparse
import email
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from engine_coverage import unpack
from vllm_tests import OFFLINE


class Engine(NamedTuple):
    """A release of an engine, and what is known about it."""

    version: str
    package_type: str
    pin: str
    breaking_release: str  # of FlashInfer
    broken_folders: set[str]  # those with lines that cannot work with that release


ENGINES = {
    "vllm": Engine("0.35.0", "sdist", "0.7.6.post1", "0.6.18", {"vllm", "tests"}),
    "sglang": Engine("0.5.20", "wheel", "0.6.18", "0.6.13", {"python"}),
}


def fetch(name, engine, folder):
    """Return the root of an engine's source. A wheel is laid out as SGLang's repository is, below `python`."""
    source = unpack(name, engine.version, engine.package_type, folder)
    if engine.package_type == "sdist":
        return next(source.iterdir())
    metadata = email.message_from_bytes(next(source.glob("*.dist-info/METADATA")).read_bytes())
    dependencies = [line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line]
    root = folder / name
    root.mkdir()
    source.rename(root / "python")
    (root / "python/pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "{engine.version}"\ndependencies = {json.dumps(dependencies)}\n'
    )
    return root


def mistakes(engine, root):
    """Yield each way in which ci-tool's answers for this engine are wrong."""

    def ci_tool(*arguments):
        print("$ ci-tool", *arguments, flush=True)
        argv = [sys.executable, "-P", "-m", "ci_tool", *arguments]
        return subprocess.run(argv, cwd=root, env=os.environ | OFFLINE, check=False).returncode

    def report():
        return json.loads((root / "ci-tool-out/report.json").read_text())

    if ci_tool("init") or ci_tool("check"):
        yield "init or check has failed"
        return
    if ci_tool("run", "--workflow", "pre-merge"):
        yield "its own pin does not pass"
    elif report()["candidate"]["version"] != engine.pin:
        yield f"the run has not tested {engine.pin}"
    if not any(warning.startswith("Tests-H100 is left out") for warning in report()["warnings"]):
        yield "its own tests are not said to be left out"

    # Only the stage that reads the engine can show that it is the engine which the release breaks.
    status = ci_tool("run", "--stage-list", "Source", "--flashinfer", engine.breaking_release)
    regressions = [failure for failure in report()["failures"] if failure["comparison"] == "regression"]
    folders = {failure["frame"].partition("/")[0] for failure in regressions}
    if status != 1 or not folders >= engine.broken_folders:
        yield f"{engine.breaking_release} ends with exit code {status}, and with regressions in {sorted(folders)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=list(ENGINES), help="try only this one")
    options = parser.parse_args()

    found = []
    for name in [options.engine] if options.engine else ENGINES:
        with tempfile.TemporaryDirectory() as folder:
            root = fetch(name, ENGINES[name], Path(folder))
            found += [f"{name}: {mistake}" for mistake in mistakes(ENGINES[name], root)]
    print("\n".join(found) or "All answers are right.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
