"""Reads the defaults in a JSON file of versions, such as the variables of `docker buildx bake`."""

import json
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from ci_tool.base.spec import PROJECT_NAMES, is_flashinfer
from ci_tool.wheels.pins.model import BadFile, Pin

# A key with a version as its value, or with a table that has one. This goes by the text, since json keeps no positions.
_DEFAULT = re.compile(
    r'"(?P<package>flashinfer[\w-]{0,40}?)(?:[-_]?version)?"\s*+:\s*+'
    r'(?:\{[^{}]{0,1000}?"(?:default|version)"\s*+:\s*+)?'
    r'"(?P<version>v?\d++\.\d[^"]*+)"',
    re.IGNORECASE,
)


def read(name: str, text: str) -> Iterator[Pin]:
    """Yield the versions under keys such as FLASHINFER_VERSION and flashinfer-cubin, at any depth."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        raise BadFile(f"{name}:{error.lineno}", f"it cannot be read as JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise BadFile(name, "it is nested too deeply, or holds too long a number") from None
    line = 1
    position = 0
    for default in _DEFAULT.finditer(text):
        line += text.count("\n", position, default.start("version"))
        position = default.start("version")
        package: str = canonicalize_name(default["package"])
        if package in PROJECT_NAMES:
            package = PROJECT_NAMES[0]
        if is_flashinfer(package):
            yield Pin(f"{package}=={default['version']}", f"{name}:{line}")
