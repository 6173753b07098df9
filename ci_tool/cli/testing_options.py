"""The options that say what to test and how, which `run` and `bisect` share."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import click

from ci_tool.base import redact, suites
from ci_tool.base.levels import LEVELS
from ci_tool.cli.config_options import rules_options, waivers_option
from ci_tool.cli.options import Decorator, combine, take_fields
from ci_tool.cli.wheel_options import parse_wheel_options
from ci_tool.run.request import ConfigOptions, KernelOptions, Policy, RunRequest, SpeedOptions, TestOptions


def _positive_seconds(text: str) -> float:
    seconds = float(text)
    if not seconds > 0:  # unlike `<= 0`, this also refuses NaN
        raise ValueError(f"{text!r} is not a positive number of seconds")
    return seconds


def _positive_percent(text: str) -> float:
    percent = float(text.removesuffix("%"))
    if not 0 < percent < math.inf:
        raise ValueError(f"{text!r} is not a positive number of percent")
    return percent


def _count_option(flag: str, default: int, meaning: str) -> Decorator:
    help_text = f"{meaning}  [default: {default}]"
    return click.option(flag, type=click.IntRange(min=0), metavar="N", default=default, help=help_text)


testing_options = combine(
    click.option(
        "--level",
        type=click.Choice(["auto", *LEVELS]),
        default="auto",
        show_default=True,
        help="How much of FlashInfer really runs. host runs its Python code and only records the kernels, "
        "compile also builds them, emulate runs their sm_80 code on the CPU, and gpu runs them on the card. "
        "auto is gpu where there is an NVIDIA device. Elsewhere it is host, followed by the smoke suite at emulate "
        "if you name no tests and no arch.",
    ),
    click.option(
        "--arch",
        metavar="ARCH",
        help="The GPU architecture to imitate at the levels below gpu.  "
        "[default: 9.0a, an H100; at emulate 8.0, the only one]",
    ),
    click.option(
        "--kernels",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        envvar="CI_TOOL_KERNELS_DIR",
        show_envvar=True,
        help="Reuse the built kernels in this folder, and add new ones to it. It can be copied between machines.  "
        "[default: in the cache]",
    ),
    click.option(
        "--prebuilt", is_flag=True, help="Also install FlashInfer's prebuilt kernels: its cubin and jit-cache wheels."
    ),
    click.option(
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="How many compilers run at once.  [default: what cores and memory allow]",
    ),
    click.option(
        "--suite",
        "suites",
        metavar="NAME|PATH",
        multiple=True,
        help=f"A built-in suite ({', '.join(suites.NAMES)}), your own pytest file or folder, "
        "or a test's id. If your tests have a built-in suite's name, write builtin:NAME for the built-in one. "
        f"Repeatable.  [default: {', '.join(suites.DEFAULT)}]",
    ),
    click.option(
        "--log",
        "logs",
        metavar="FILE",
        multiple=True,
        help="A file or glob that COMMAND logs to, which is searched for the cause of a failure. Repeatable.",
    ),
    click.option("--require-kernels", is_flag=True, help="Fail a suite or command that launches no FlashInfer kernel."),
    click.option(
        "--flashinfer-optional", is_flag=True, help="Let a suite or command pass that never imports FlashInfer."
    ),
    click.option(
        "--accept-needs-gpu",
        is_flag=True,
        help="Let a suite or command of yours pass at host or compile if its tests all reach a FlashInfer kernel and "
        "then need a GPU. No numbers are checked.",
    ),
    click.option(
        "--test-timeout",
        type=_positive_seconds,
        metavar="SECONDS",
        help="The time limit for one test, not counting kernel builds.  [default: 600; none for COMMAND]",
    ),
    click.option(
        "--compare-speed",
        is_flag=True,
        help="Time the tests' workloads on the wheel and on its baseline in turns, and fail for a slowdown.",
    ),
    click.option(
        "--speed-threshold",
        type=_positive_percent,
        metavar="PERCENT",
        help="How much slower a workload may be with --compare-speed.  [default: 5 on a GPU, else 10]",
    ),
    _count_option("--reruns", Policy.reruns, "How often failed tests run again alone, to see whether they are flaky."),
    _count_option(
        "--retries", Policy.retries, "How often to try again after a fault of the machine, such as a lost connection."
    ),
    _count_option(
        "--max-restarts", Policy.max_restarts, "How often to go on with the remaining tests after a crash or a hang."
    ),
    rules_options,
    waivers_option,
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The folder for reports and logs.  [default: ci-tool-out]",
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    click.argument("command", nargs=-1, metavar="[-- COMMAND...]"),
)


def parse_request(values: dict[str, Any]) -> RunRequest:
    """Sort a command's keyword arguments into the groups of a request. Every one of them must belong to a group."""
    values = dict(values)
    wheel = parse_wheel_options(values)
    redact.remember_url(values.get("baseline") or "")
    request = RunRequest(
        wheel=wheel,
        kernels=KernelOptions(store=values.pop("kernels"), prebuilt=values.pop("prebuilt"), jobs=values.pop("jobs")),
        config=ConfigOptions(folder=values.pop("config"), rules=values.pop("rules"), waivers=values.pop("waivers")),
        tests=TestOptions(**take_fields(TestOptions, values)),
        policy=Policy(**take_fields(Policy, values)),
        speed=SpeedOptions(**take_fields(SpeedOptions, values)),
    )
    assert not values, f"no group has {', '.join(values)}"
    return request


def with_project_settings(request: RunRequest) -> RunRequest:
    """Return the request with config.yaml's index, pin file and age limit, where the command line names none."""
    from ci_tool.config.settings import load_settings, with_settings

    return dataclasses.replace(request, wheel=with_settings(request.wheel, load_settings(request.config.folder)))
