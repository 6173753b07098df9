"""As much of torch as the GPU's timer uses, for a card whose clock only the test moves.

As on a real card, work is queued and the host goes on. This file imports nothing of ours, so that a tiny `torch` in a
wheel's environment can be made of it.
"""

import types

L2_BYTES = 50 << 20
CYCLES_PER_SECOND = 2e9
BYTES_PER_SECOND = 2e12
SHARE_WHEN_CACHED = 0.4  # of a kernel's time, if its inputs are still in the L2 cache


class VirtualGpu:
    """Stands for `torch.cuda`, and has the host's clock too."""

    def __init__(self):
        self.now = 0.0  # on the host
        self.log = []  # what the device was asked to do, in order
        self._busy_until = 0.0
        self._is_cache_warm = False
        self._allocated = 0
        self._peak = 0

    # For the tests.

    def spend(self, seconds):
        """Let time pass on the host."""
        self.now += seconds

    def launch(self, seconds):
        """Queue a kernel that takes this long with a cold cache."""
        self._queue("kernel", seconds * SHARE_WHEN_CACHED if self._is_cache_warm else seconds)
        self._is_cache_warm = True

    def allocate(self, size):
        """Allocate this many bytes, or free them if the number is negative."""
        self._allocated += size
        self._peak = max(self._peak, self._allocated)

    def as_torch(self):
        """Return the names that `torch` itself has."""
        return {"cuda": self, "empty": self._empty, "uint8": "uint8"}

    # What torch.cuda has.

    def is_initialized(self):
        return True

    def current_device(self):
        return 0

    def get_device_properties(self, _device):
        return types.SimpleNamespace(L2_cache_size=L2_BYTES)

    def synchronize(self):
        self.log.append("wait")
        self.now = max(self.now, self._busy_until)

    def _sleep(self, cycles):
        self._queue("spin", cycles / CYCLES_PER_SECOND)

    def Event(self, *, enable_timing=False):
        assert enable_timing
        return _Event(self)

    def memory_allocated(self):
        return self._allocated

    def max_memory_allocated(self):
        return self._peak

    def reset_peak_memory_stats(self):
        self._peak = self._allocated

    def _queue(self, what, seconds):
        """Add work to the device's queue, and return when it will be done."""
        self.log.append(what)
        self._busy_until = max(self._busy_until, self.now) + seconds
        return self._busy_until

    def _empty(self, size, *, dtype, device):
        assert (dtype, device) == ("uint8", "cuda")
        self.allocate(size)

        def zero_():
            self._queue("flush", size / BYTES_PER_SECOND)
            if size >= 2 * L2_BYTES:
                self._is_cache_warm = False

        return types.SimpleNamespace(zero_=zero_)


class _Event:
    def __init__(self, gpu):
        self._gpu = gpu
        self._reached_at = None

    def record(self):
        self._reached_at = self._gpu._queue("record", 0)

    def query(self):
        return self._gpu.now >= self._reached_at

    def elapsed_time(self, end):
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return (end._reached_at - self._reached_at) * 1000
