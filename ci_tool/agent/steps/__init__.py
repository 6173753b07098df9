"""Writes down what a built-in case does, as steps of Python that need only torch and FlashInfer.

`ci_tool.run.scripts` has one failed case run in this way, and makes the script of its bug report from the steps.

    rewriting   imports the suites' files so that their calls, attributes, imports and `with` go past the `watcher`
    watcher     picks out those that concern FlashInfer, and torch's generators, streams and graphs
    operations  does the same for torch's work on tensors
    checks      writes a failed comparison as an `assert`
    recorder    writes the steps, and knows which step made each object (with `source` and `stand_ins`)

What FlashInfer does inside a call is not written down.
"""
