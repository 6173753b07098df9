"""With this folder on PYTHONPATH, a run at the gpu level gets the `standin` package in place of a GPU."""

import sys

if "ci_tool_plugin" in sys.modules:
    import standin

    standin.install()
