"""The cores and devices that this process may use, and who is on which."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

# A few blocks keep an accelerator busy while the host prepares and scores others.
_BLOCKS_PER_ACCELERATOR = 4
# The rest is left to compiled code, fragmentation and, on a CPU, everything else.
_MEMORY_SHARE = 0.5
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def core_count() -> int:
    """The cores that this process is bound to, or fewer if Slurm or a container grants fewer."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [bound or 1]
    with contextlib.suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    with contextlib.suppress(OSError, ValueError):  # without a quota it says "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        limits.append(-(-quota // period))
    return max(min(limits), 1)


def worker_count() -> int:
    """How many chunks are under way at once."""
    devices = jax.local_device_count()
    if jax.default_backend() == "cpu":
        return max(core_count(), devices)
    return devices * _BLOCKS_PER_ACCELERATOR


def describe_devices() -> dict[str, Any]:
    devices = jax.local_devices()
    return {"kind": devices[0].device_kind, "count": len(devices), "cores": core_count()}


def _memory(device: Any) -> float:
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return limit
    if device.platform == "cpu" and hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / jax.local_device_count()
    return math.inf


class Devices:
    """Lends out the local devices, to as many blocks at once as fit in each one's memory."""

    def __init__(self) -> None:
        self._free = {device: _MEMORY_SHARE * _memory(device) for device in jax.local_devices()}
        self._blocks = dict.fromkeys(self._free, 0)
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def lend(self, size: int) -> Iterator[Any]:
        """The least busy device with `size` bytes free. An idle one takes a block of any size."""

        def with_room() -> list[Any]:
            return [one for one, free in self._free.items() if size <= free or not blocks[one]]

        blocks = self._blocks
        with self._changed:
            device = min(self._changed.wait_for(with_room), key=blocks.__getitem__)
            # It moves to the back, so that equally busy devices take turns.
            self._free[device] = self._free.pop(device) - size
            blocks[device] += 1
        try:
            yield device
        finally:
            with self._changed:
                self._free[device] += size
                blocks[device] -= 1
                self._changed.notify_all()
