"""The pretend GPUs: the host level's CPU tensors, with a second device, graphs that replay, and gloo for NCCL."""

import contextlib
import functools

import torch
from ci_tool_plugin import device, tensors

from . import fault

_current = 0


def native(function):
    """Makes a function a kernel: it sees plain CPU tensors, and a graph can capture it."""

    def launch(*args, **kwargs):
        if not (fault("launched-on-device-0") and _current):
            with torch._C.DisableTorchFunction():
                function(*args, **kwargs)

    @functools.wraps(function)
    def call(*args, **kwargs):
        if Graph.recording is None:
            return launch(*args, **kwargs)
        if fault("graph-keeps-captured-page-table"):
            args = [x.clone() if isinstance(x, torch.Tensor) and x.dtype == torch.int32 else x for x in args]
        return Graph.recording.append(functools.partial(launch, *args, **kwargs))

    return call


class Graph(device._Graph):
    recording = None

    def capture_begin(self):
        super().capture_begin()
        Graph.recording = self.launches = []

    def capture_end(self):
        super().capture_end()
        Graph.recording = None

    def replay(self):
        for launch in self.launches:
            launch()


def set_device(index):
    """Every pretend tensor says that it is on the current device."""
    global _current
    _current = index if isinstance(index, int) else torch.device(index).index or 0
    tensors._PROPERTIES["device"] = torch.device("cuda", _current)


@contextlib.contextmanager
def on_device(index):
    before = _current
    set_device(index)
    try:
        yield
    finally:
        set_device(before)


def install():
    device.install("9.0a")
    is_cuda = tensors.is_cuda
    tensors.is_cuda = lambda name: str(name) == "cuda:1" or is_cuda(name)
    vars(torch.cuda).update(
        device_count=lambda: 2,
        current_device=lambda: _current,
        set_device=set_device,
        device=on_device,
        CUDAGraph=Graph,
    )
    init, gather = torch.distributed.init_process_group, torch.distributed.all_gather

    def init_gloo(backend, *args, **kwargs):
        assert backend == "nccl"
        with torch._C.DisableTorchFunction():
            init("gloo", *args, **kwargs)

    def all_gather(parts, tensor):
        gather(parts[::-1] if fault("shards-gathered-out-of-order") else parts, tensor)

    torch.distributed.init_process_group, torch.distributed.all_gather = init_gloo, all_gather
