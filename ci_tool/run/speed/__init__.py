"""Compares the speed of the candidate with that of the baseline. Start at `comparison`.

`turns` runs the workloads on both wheels, `judgement` holds the statistics, and `faults` makes a failure of a slowdown.
`baseline_modules` is a compile run's part in a comparison on a GPU. The timers are the agent's, in `agent/timing`.
"""
