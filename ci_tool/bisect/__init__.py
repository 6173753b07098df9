"""Finds the first wheel that has a failure. Start with `bisection.py`.

The two *ends* of a search are a good wheel, which need not be known, and a bad one. A *trial* is a run of the failing
tests on one wheel. It shows that the wheel is good, bad, or to be skipped because it cannot be judged.

    timeline   lists the wheels between the ends
    bad_end    runs the bad end, to learn which failure to look for. `run --bisect` knows that already
    search     chooses which wheel to test next
    trials     runs the failing tests on it
    answer     reads from that run whether the wheel is good or bad
    slowdown   does the same for a slowdown, for which each wheel is timed against the good end
"""
