"""Runs vLLM's own tests of FlashInfer's attention at the host level, unchanged, and counts their outcomes.

    scripts/python benchmarks/vllm_tests.py SOURCE [--arch 9.0a] [--cases N] -- --flashinfer SPEC --with vllm==VERSION

SOURCE is vLLM's unpacked sdist or a checkout. Further options go to `ci-tool run`, whose exit code this returns.
docs/engine-tests.md has the method and the results.
"""

import argparse
import collections
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILES = "tests/kernels/attention/test_flashinfer*.py"
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "FLASHINFER_NO_DOWNLOAD": "1",
    "FLASHINFER_CUBINS_REPOSITORY": "http://127.0.0.1:9/",  # vLLM asks whether that answers
}


def main():
    """Run the tests, and print how each function's cases ended."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--arch", default="9.0a")
    parser.add_argument("--cases", type=int, default=sys.maxsize, help="how many to draw for each function")
    parser.add_argument("--blocks", type=int, help="the size of the KV caches, in place of the tests' own 32768")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--no-placeholders", action="store_true", help="let FlashInfer look for its downloads")
    parser.add_argument("--out", type=Path, default=Path("ci-tool-out"))
    parser.add_argument("run_options", nargs="*")
    options = parser.parse_intermixed_args()
    files = [str(path.relative_to(options.source)) for path in sorted(options.source.glob(FILES))]
    if not files:
        parser.error(f"{options.source} has no {FILES}")

    report = options.out.resolve() / "report.json"
    report.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        # The source's own folder `vllm` has no extension modules, and would hide the installed one.
        shutil.copytree(options.source / "tests", Path(folder, "tests"))
        shutil.copy(options.source / "pyproject.toml", folder)
        status = run_tests(options, files, folder)
    if report.exists():
        print_outcomes(json.loads(report.read_text())["tests"])
    return status


def run_tests(options, files, folder):
    """Run ci-tool in a folder, and return its exit code. The built-in suites' placeholders stand in for --prebuilt."""
    variables = OFFLINE | {
        "PYTHONPATH": f"{ROOT / 'benchmarks/sampling_plugin'}:{ROOT / 'suites'}",
        "SAMPLE_SEED": options.seed,
        "SAMPLE_CASES": str(options.cases),
        "SAMPLE_BLOCKS": str(options.blocks or ""),
    }
    run = [sys.executable, "-m", "ci_tool", "run", "--level", "host", "--arch", options.arch, "--accept-needs-gpu"]
    run += ["--with", "tblib", "--baseline", "none", "--reruns", "0", "--out", options.out.resolve()]
    pytest = ["pytest", "-p", "draw_cases"]
    if not options.no_placeholders:
        pytest += ["-p", "kernelcheck.downloads"]
    command = [*run, *options.run_options, "--", *pytest, *files]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, check=False).returncode


def print_outcomes(tests):
    """Print a line for each way in which the cases of a function ended."""
    endings = collections.Counter()
    for test in tests:
        function = test["id"].rpartition("::")[2].partition("[")[0]
        outcome = "accepted" if test["accepted"] else test["outcome"]
        endings[function, outcome, (test["detail"] or "")[:120]] += 1
    for ending, count in endings.items():
        print(f"{count:4}", *ending)


if __name__ == "__main__":
    sys.exit(main())
