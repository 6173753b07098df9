"""Reads from a failure's evidence which name of an API it is about, and what is wrong with that name.

Python's errors and the messages of `impact` are read alike. A symptom's id is stored, so its fields must not change.
"""

import re
from typing import Literal, NamedTuple

from ci_tool.triage.identity import cause_id

# A name is missing, a keyword is refused, a required argument is not given, or the arguments' positions do not fit.
Kind = Literal["missing", "keyword", "required", "positional"]

_MODULE = r"flashinfer(?:\.\w+)*"
_CALL = r"(?:TypeError: |^)(?P<name>[\w.]+)\(\)"  # `impact` begins with the name
_PATTERNS: tuple[tuple[Kind, str], ...] = (
    ("missing", rf"No module named '(?P<name>{_MODULE})'"),
    ("missing", rf"cannot import name '(?P<name>\w+)' from '(?P<owner>{_MODULE})'"),
    ("missing", rf"module '(?P<owner>{_MODULE})' has no attribute '(?P<name>\w+)'"),
    # pytest's monkeypatch, and unittest's mock.
    ("missing", rf"<module '(?P<owner>{_MODULE})'[^>]*> (?:has no|does not have the) attribute '(?P<name>\w+)'"),
    ("missing", r"AttributeError: (?:type object )?'(?P<owner>\w+)' (?:object )?has no attribute '(?P<name>\w+)'"),
    ("missing", r"^(?P<name>\w+\.[\w.]+) is (?:gone|not) in "),
    ("keyword", rf"{_CALL} (?:got an unexpected keyword argument '|has no keyword `)(?P<parameter>\w+)['`]"),
    ("required", rf"{_CALL} (?:missing \d+ required [\w-]+ arguments?: '|requires `)(?P<parameter>\w+)['`]"),
    ("positional", rf"{_CALL} (?:takes [\w ]+ positional argument|got multiple values for argument)"),
    ("positional", rf"{_CALL} (?:takes argument \d+ as `\w+`|gets `[\w`, ]+` twice)"),
)


class Symptom(NamedTuple):
    """What one message says. Only a wheel's source can tell whether its name is FlashInfer's."""

    kind: Kind
    name: str  # a dotted path from `flashinfer`, or one without its module, such as "rmsnorm" or "Wrapper.plan"
    parameter: str = ""  # the keyword, or the first argument that is required

    @property
    def id(self) -> str:
        """Its id as a cause."""
        return cause_id("api-change", *self)


def symptom_in(evidence: str) -> Symptom | None:
    """Return what the evidence says about a name, or None if it is about anything else."""
    for kind, pattern in _PATTERNS:
        match = re.search(pattern, evidence)
        if match:
            fields = match.groupdict()
            name = ".".join(filter(None, [fields.get("owner"), fields["name"]]))
            return Symptom(kind, name.removesuffix(".__init__"), fields.get("parameter", ""))
    return None
