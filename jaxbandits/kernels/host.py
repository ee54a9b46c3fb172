"""JAX on the host, where scores and bounds are computed, since accelerators may lack float64."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax


def on_host() -> contextlib.AbstractContextManager[Any]:
    """Keeps this thread's JAX on the CPU, rollouts aside."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out
        return contextlib.nullcontext()


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    with on_host(), jax.enable_x64(True):
        yield
