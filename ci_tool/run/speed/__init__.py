"""Compares the speed of the candidate with that of the baseline. Start at `comparison`.

`turns` runs the workloads on both wheels, `judgement` holds the statistics, and `faults` makes a failure of a slowdown.
The timers are the agent's, in `agent/timing`.
"""
