"""Reduces a failure to what stays the same each time it occurs, so that equal causes can be recognised.

Cause ids are hashes of these values, and tracking issues and histories store them. A change here needs a migration.
"""

import hashlib
import re
from collections.abc import Mapping

from ci_tool.triage.reading.stacks import StackSummary
from ci_tool.triage.rules.schema import UNKNOWN, Rule

# Python's suggestion depends on the other names that a version has.
_SUGGESTION = re.compile(r"\.? Did you mean:? .*")
_RANDOM_NAME = re.compile(
    # An address, or the temporary name that nvcc, tempfile, mktemp or NCCL chose.
    r"\b0x[0-9a-fA-F]+|\btmp(?:xft_\w+|[a-z0-9_]{8}\b|\.[A-Za-z0-9]{10}\b)|\bnccl-\w{6}\b"
    # A UUID, a hexadecimal hash or a long id. The last two need a digit, so that no word passes for one.
    r"|(?<![A-Za-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]{0,63}\d)[0-9a-f]{7,}"
    r"|(?=[a-z]{0,63}\d)[a-z0-9]{24,})(?![A-Za-z0-9])"
)
# The end of a file's name that tempfile or mkstemp chose. Only in a temporary folder, since a word may look the same.
_TEMPORARY_FILE = re.compile(
    r"""(?P<start>(?:tmp|temp|shm)/(?!tmp)[\w.-]{0,60}?)
    (?: (?<=[_.-]) [a-z0-9_]{8}                              # model_thwxttwx.json
      | (?=\w{0,6}\d[a-z]) [a-z0-9_]{8}                      # modelthw5ttwx.json
      | (?<=[/_.-]) (?=[a-z0-9]{0,9}[A-Z]) [A-Za-z0-9]{6,10} # ccAb12Cd.s
    )(?![\w/-])""",
    re.VERBOSE,
)
_ABSOLUTE_PATH = re.compile(r"(?<!\w)/[\w./+#@~-]+")
_NAME_WITH_EXTENSION = re.compile(r"[^.]+\.[a-z]\w*")
# A number, a version, a list of dimensions or a size with its unit.
_NUMBER = r"-?\d+(?:\.\d+)*(?:e[-+]?\d+)?(?:, ?-?\d+)*(?: ?[KMGT]i?B| bytes)?"
# Names are matched first, so that the digits in them are not taken for numbers.
_NAME_OR_NUMBER = re.compile(
    r"""(?P<name>['"`][A-Za-z_][\w.]*['"`]"""  # in quotes
    r"|\b[A-Za-z_]\w*(?=\()"  # a function
    r"|(?<![A-Za-z])(?:b?float|u?int|[fb]p?)\d+[a-z]*(?:_?e\dm\d)?)"  # a dtype
    rf"|{_NUMBER}"
)
_STANDALONE_NUMBER = re.compile(rf"(?<!\w){_NUMBER}")
_ASSERTION = re.compile(r"assert |AssertionError\b|Failed: DID NOT ")
# An assertion whose author gave it no message.
_BARE_ASSERTION = re.compile(
    r"(?:AssertionError: )?assert |AssertionError:?$|Failed: DID NOT "
    r"|AssertionError: (?:\S+ (?:!=|==|is not|not \w+)|[\[({].* != )"  # unittest's
)
_CUDA_ERROR = re.compile(r"CUDA error|CUDA_ERROR_|cudaError|CUBLAS_STATUS_")


def cause_id(*key: str) -> str:
    """Return a short hash of a key, such as `Finding.cause`, that is already free of what varies between runs."""
    return hashlib.sha256("\0".join(key).encode(errors="replace")).hexdigest()[:12]


def key_of(rule: Rule, evidence: str, *, fields: Mapping[str, str], stack: StackSummary) -> tuple[str, ...]:
    """Return what failed, in the way that the rule's `group_by` asks for. Advice and owner have no part in it."""
    if rule.group_by == "advice":
        captured = [f"{name}={_plain_field(fields[name])}" for name in sorted(fields)]
        return (rule.category, rule.id, *captured)
    place = stack.innermost.place if stack.innermost else ""
    if rule.group_by == "frame":
        return (rule.category, rule.id, place)
    if stack.ends_in_flashinfer and _BARE_ASSERTION.match(evidence):
        return (rule.category, plain_message(evidence), place)
    return (rule.category, plain_message(evidence))


def site_of(rule: Rule, evidence: str, stack: StackSummary) -> str | None:
    """Return where it failed, if the key alone would be the same for every kernel, and otherwise None.

    The site is the test's file and function, or else the innermost frame's. Without a stack it is an empty string.
    """
    if not _needs_a_site(rule, evidence, stack):
        return None
    frame = stack.test or stack.innermost
    return frame.place if frame else ""


def _needs_a_site(rule: Rule, evidence: str, stack: StackSummary) -> bool:
    if rule.by_site:
        return True
    if rule.category == UNKNOWN and _CUDA_ERROR.search(evidence):
        return True
    if stack.ends_in_flashinfer:  # the message or the key already tells which part of FlashInfer it is
        return False
    if rule.group_by == "frame" or _BARE_ASSERTION.match(evidence):
        return True
    was_raised_by_the_test = stack.test is not None and stack.test == stack.innermost
    return rule.category == UNKNOWN and was_raised_by_the_test and bool(_ASSERTION.match(evidence))


def plain_message(text: str) -> str:
    """Return the message without addresses, sizes, folders, line numbers and process ids. Names keep their digits."""
    return _NAME_OR_NUMBER.sub(lambda match: match["name"] or "#", _mask_paths_and_random_names(text))


def _plain_field(text: str) -> str:
    """Mask what varies in a captured field. It is mostly a name, so only the numbers that stand alone are masked."""
    return _STANDALONE_NUMBER.sub("#", _mask_paths_and_random_names(text))


def _mask_paths_and_random_names(text: str) -> str:
    text = _SUGGESTION.sub("", text)
    text = _TEMPORARY_FILE.sub(r"\g<start>#", text)
    text = _RANDOM_NAME.sub("#", text)
    return _ABSOLUTE_PATH.sub(_file_name_only, text)


def _file_name_only(path: re.Match[str]) -> str:
    """Return the last part of a path if it looks like a file's name, and otherwise a mask."""
    name = path[0].rpartition("/")[2]
    return name if _NAME_WITH_EXTENSION.match(name) else "#"
