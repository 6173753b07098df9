"""Tells from a bisection with which wheel a cause began, which may be long before the first run that failed."""

from collections.abc import Iterable, Sequence

from ci_tool.history.digest import FailureDigest, RunDigest
from ci_tool.history.model import FirstBadWheel, NightAndWheel
from ci_tool.history.wheel_order import wheel_age


def first_bad_wheel(
    failures: Sequence[FailureDigest], *, first_failed: RunDigest, earlier_end: RunDigest | None
) -> FirstBadWheel | None:
    """Return what the failures' bisection says about an episode, unless the runs contradict it.

    `first_failed` is the episode's first run, and `earlier_end` the run that ended the episode before it.
    """
    for digest in failures:
        search = digest.failure.bisection
        if search is None or not search.first_bad or not search.last_good:
            continue
        age = wheel_age(search.first_bad)
        if age.channel == first_failed.info.channel and age > first_failed.age:
            continue
        # Where a cause came and went among the nightlies, a search may end at the start of an earlier episode.
        if earlier_end and age.channel == earlier_end.info.channel == "nightly" and age <= earlier_end.age:
            continue
        return FirstBadWheel(first_bad=search.first_bad, last_good=search.last_good, untested=search.untested)
    return None


def beginning(first_failed: NightAndWheel, bisection: FirstBadWheel | None) -> NightAndWheel:
    """Return when an episode began. Reports give no date for a release, so that keeps the first failure's night."""
    if bisection is None:
        return first_failed
    age = wheel_age(bisection.first_bad)
    night = first_failed.night
    if age.channel == "nightly":
        night = min(night, age.built)
    return NightAndWheel(night=night, wheel=bisection.first_bad)


def implicated_wheels(bisection: FirstBadWheel, first_failed: RunDigest, wheels: Iterable[str | None]) -> list[str]:
    """Return those of these wheels, all of the run's channel, that came before it and may have the cause."""
    first_bad = wheel_age(bisection.first_bad)
    if first_bad.channel != first_failed.info.channel:
        return []
    return [
        wheel
        for wheel in filter(None, wheels)
        if wheel in bisection.untested or first_bad <= wheel_age(wheel) < first_failed.age
    ]
