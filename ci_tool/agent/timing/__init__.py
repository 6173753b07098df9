"""Times the workloads of a test for `--compare-speed`. Start at `plugin`, which has the fixture that names one.

`host` and `gpu` are the two timers. `stopwatch` is the clock of the first, which the rest of the agent stops while it
does its own work. Both wheels get this same code, and the CLI compares what it reports.
"""
