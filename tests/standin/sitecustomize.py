"""Puts a pretend GPU and CPU kernels under FlashInfer 0.6.18, so that the gpu level runs with its value checks on.

With this folder on PYTHONPATH, everything above the native calls is the real thing: ci-tool, the suites and
FlashInfer's Python layer. STANDIN_FAULT plants one fault in the kernels.
"""

import sys


def _pretend_gpu(_torch):
    from ci_tool_plugin import device

    device.install("9.0a")


def _load_cpu_kernels(core):
    import kernels

    core.JitSpecNvcc.try_load = core.JitSpecNvcc.build = lambda *_, **__: None
    core.JitSpecNvcc.load = lambda spec, *_: kernels.module(spec.name)


def _replace_triton_kernel(page):
    import kernels

    page.get_batch_indices_positions_kernel = kernels.BatchIndicesPositions()


if "ci_tool_plugin" in sys.modules:
    from ci_tool_plugin.imports import ImportWatcher

    hooks = {"torch": _pretend_gpu, "flashinfer.jit.core": _load_cpu_kernels}
    ImportWatcher({}, hooks | {"flashinfer.triton.page": _replace_triton_kernel}).install()
