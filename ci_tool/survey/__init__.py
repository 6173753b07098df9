"""Reads a project for `ci-tool init`: its pin, the source and the tests that use FlashInfer, and what those need.

Nothing of the project is run, and no wheel is at hand. All paths count from the working folder, which is the project's
root. Start with `read_project` in `project.py`:

1. `pins.py` finds the pin, `source.py` lists the Python files, and `imports.py` follows the imports among them.
2. `collection.py` chooses the tests that lead to FlashInfer.
3. `obstacles.py` tells which of them cannot run on a CPU, from the code that `reach.py` finds for each.
4. `packages.py` and `stage_setup.py` decide what has to be installed for them.
5. `workflow_text.py` writes the result as workflow files, and `output.py` as text for the terminal.
"""
