"""JAX on the host, where scores and bounds are computed, since accelerators may lack float64."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax

from jaxbandits.errors import JaxbanditsError


def require_devices() -> None:
    """Comes before any use of JAX, whose own failure to start may say nothing."""
    try:
        jax.local_devices()
    except (RuntimeError, AssertionError) as error:  # the latter if it is told to use absent GPUs
        asked = jax.config.values["jax_platforms"]
        which = f" for JAX_PLATFORMS={asked}" if asked else ""
        cause = f" JAX says: {error}" if str(error) else ""
        raise JaxbanditsError(
            f"JAX finds no device{which}; set JAX_PLATFORMS=cpu, or use a machine that has the "
            f"device and JAX's build for it.{cause}"
        ) from None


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
