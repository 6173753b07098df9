"""The options that choose a wheel and the environment into which it is installed."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from ci_tool.base import redact
from ci_tool.base.wheel_options import CUDA_MAJORS, WheelOptions
from ci_tool.cli.options import EXISTING_FILE, combine, take_fields, was_typed

_flashinfer_option = click.option(
    "--flashinfer",
    metavar="SPEC",
    default=WheelOptions.flashinfer,
    help="The wheel to test: release (the newest), nightly, nightly:YYYYMMDD, a version, a wheel's path or URL, "
    "installed (the one that the interpreter has) or pinned (the one that the project pins).  "
    "[default: release, unless a workflow names another]",
)
index_option = click.option(
    "--index-url",
    metavar="URL",
    envvar="CI_TOOL_INDEX_URL",
    show_envvar=True,
    help="Where to find FlashInfer's wheel. Its dependencies come from the index that uv or pip is set to use.",
)
cuda_option = click.option(
    "--cuda",
    type=click.IntRange(CUDA_MAJORS[0], CUDA_MAJORS[-1]),
    metavar="MAJOR",
    help="Choose torch and nvcc for this major version of CUDA, such as 12.  [default: what suits the machine]",
)
# All that is needed to name a wheel without installing it.
spec_options = combine(_flashinfer_option, index_option)
# All but the spec, which `bisect` takes from --good and --bad.
environment_options = combine(
    index_option,
    click.option(
        "--project",
        type=click.Path(exists=True, path_type=Path),
        help="The folder or file in which the project pins FlashInfer.  [default: the working folder]",
    ),
    click.option(
        "--stale-days",
        type=click.IntRange(min=0),
        metavar="N",
        help="Refuse the newest nightly if it is more than N days old.  "
        "[default: max_nightly_age_days in config.yaml, or 21]",
    ),
    click.option("--python", metavar="PYTHON", help="The interpreter to test with: a path, a name or a version."),
    click.option(
        "--layer",
        is_flag=True,
        help="Install the wheel on top of that interpreter's packages, such as its torch, without changing them.",
    ),
    click.option("--offline", is_flag=True, help="Fetch nothing over the network."),
    cuda_option,
    click.option(
        "--torch",
        metavar="VERSION",
        help="Install this version of torch.  [default: the newest that the driver can run]",
    ),
    click.option("--torch-index-url", metavar="URL", help="Take torch from this index."),
    click.option(
        "--with", "extra", metavar="REQUIREMENT", multiple=True, help="Also install this package. Repeatable."
    ),
    click.option(
        "-r", "--requirements", type=EXISTING_FILE, multiple=True, help="Also install what this file lists. Repeatable."
    ),
    click.option(
        "-c",
        "--constraints",
        type=EXISTING_FILE,
        multiple=True,
        help="Keep to the versions that this file allows. Repeatable.",
    ),
)
wheel_options = combine(_flashinfer_option, environment_options)


def parse_wheel_options(values: dict[str, Any]) -> WheelOptions:
    """Remove these options from a command's keyword arguments, and return them. Their passwords are masked from now."""
    options = WheelOptions(**take_fields(WheelOptions, values))
    for url in (options.flashinfer, options.index_url, options.torch_index_url):
        redact.remember_url(url or "")
    return options


def with_default_spec(wheel: WheelOptions, spec: str) -> WheelOptions:
    """Return the options with a workflow's spec, unless the command line has --flashinfer."""
    if was_typed("flashinfer"):
        return wheel
    return dataclasses.replace(wheel, flashinfer=spec)
