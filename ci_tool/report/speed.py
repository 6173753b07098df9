"""Words the results of --compare-speed."""

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))


def duration(seconds: float) -> str:
    """Return a time with three digits, such as "104 µs"."""
    scale, unit = next((entry for entry in _TIME_UNITS if seconds >= entry[0]), _TIME_UNITS[-1])
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def percent(share: float) -> str:
    """Return a share such as 0.253 as "25%". Below a tenth it keeps a decimal place."""
    if abs(share) < 0.1:
        return f"{round(share * 100, 1):g}%"
    return f"{share:.0%}"
