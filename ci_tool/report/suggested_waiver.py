"""Writes the waiver that lets one entry of a report through, ready to paste."""

import datetime
import math
import re

import yaml
from packaging.version import InvalidVersion, Version

from ci_tool.base.spec import nightly_date
from ci_tool.report.model import Failure, Report

_LIFETIME = datetime.timedelta(days=14)
_LONGEST_SUBJECT = 40


def waiver_line(failure: Failure, report: Report) -> str | None:
    """Return the line to add to the project's waivers, or None if no waiver would do.

    It is one line so that it is copied whole. Its indentation is that of the file which `init` writes.
    """
    if not failure.waiver_causes or report.candidate is None:
        return None
    causes = failure.waiver_causes
    expires = report.started.date() + _LIFETIME
    fields = {
        "cause": causes[0] if len(causes) == 1 else causes,
        "versions": _versions(failure, report.candidate.version, expires),
        "expires": expires,
        "reason": _reason(failure),
    }
    given = {key: value for key, value in fields.items() if value}
    return "  - " + yaml.safe_dump(given, default_flow_style=True, sort_keys=False, width=math.inf).strip()


def _versions(failure: Failure, tested: str, expires: datetime.date) -> str | None:
    """Return the tested wheel alone, or for a nightly also the later ones of its version, but never its release.

    A waiver for one nightly would be out of date by the time that it is merged.
    """
    try:
        version = Version(tested)
    except InvalidVersion:
        return None
    built = nightly_date(version)
    if built is None or _is_vague(failure):
        return str(version)
    series = version.public.rpartition(".dev")[0]
    return f">={version.public},<={series}.dev{max(built, expires):%Y%m%d}"


def _is_vague(failure: Failure) -> bool:
    """Whether another fault of a later wheel could well get the same id, as with a bare exit status."""
    return failure.is_guess or (failure.category == "unknown" and not failure.stack)


def _reason(failure: Failure) -> str:
    """Say enough for a reader of the file to know the failure again, since its id tells nothing."""
    if failure.tests:
        subject = failure.tests[0].partition("[")[0].rpartition("::")[2]
    else:
        subject = (failure.frame or "").partition(":")[0]
    # Other characters might be masked or rewritten on their way through a log.
    subject = re.sub(r"[^\w./-]", "", subject, flags=re.ASCII)
    if len(subject) > _LONGEST_SUBJECT:  # a path that is cut in the middle would look like another
        subject = subject.rpartition("/")[2][:_LONGEST_SUBJECT]
    if subject:
        return f"{failure.category} in {subject}"
    return failure.category
