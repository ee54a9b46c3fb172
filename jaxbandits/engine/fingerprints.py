"""Identifying users' code by what it computes: its traced program, with the constants in it.

Reading the code itself could never be complete, since it may depend on any object at all.
"""

import contextlib
import hashlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params

# The sizes of the arguments on which a callback is tried.
_CALLBACK_SCALES = (1, 30, 1000, 10**6)

_reading = jax.make_user_context(None)


class Reading:
    """One look at users' code, with the variables that it reads as they are now.

    JAX remembers the trace of a jitted helper or a loop's body for as long as the function lives.
    Within a reading it remembers none from any other.
    """

    def __init__(self) -> None:
        self.fingerprints: dict[Hashable, str] = {}


def reading_now() -> Reading:
    """The one that this thread is within, or else a new one."""
    return _reading.value or Reading()


def within(reading: Reading | None) -> contextlib.AbstractContextManager[Any]:
    """Holds for this thread alone."""
    return _reading(reading)


def remembered(key: Hashable, find: Callable[[], str]) -> str:
    """A fingerprint, found once for each reading."""
    known = reading_now().fingerprints
    if key not in known:
        known[key] = find()
    return known[key]


def program_fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """Equal for functions that compute the same, on any machine with this version of JAX."""
    # A new function each time, or JAX would not trace it again.
    traced = jax.jit(lambda *given: function(*given), keep_unused=True).trace(*arguments)
    found = hashlib.sha256(traced.lower(lowering_platforms=("cpu",)).as_text().encode())
    for values in _unwritten(traced.jaxpr):
        found.update(values)
    return found.hexdigest()


def _unwritten(jaxpr: Any) -> Iterator[bytes]:
    """What a program's text may leave out: large constants, and what its callbacks do."""
    operands = [*(one for step in jaxpr.eqns for one in step.invars), *jaxpr.outvars]
    literals = [one.val for one in operands if isinstance(one, Literal) and np.ndim(one.val)]
    for constant in [*getattr(jaxpr, "consts", ()), *literals]:
        is_key = jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
    for step in jaxpr.eqns:
        if "callback" in step.params and step.outvars:
            yield from _answers(step)
        for inner in jaxprs_in_params(step.params):
            yield from _unwritten(inner)


def _answers(callback: Any) -> Iterator[bytes]:
    """A callback runs on the host, so it is known only by the values that it gives."""
    rng = np.random.default_rng(0)
    for scale in _CALLBACK_SCALES:
        shapes = (given.aval for given in callback.invars)
        arguments = [np.asarray(scale * rng.random(one.shape), one.dtype) for one in shapes]
        # Made-up arguments may lie outside its domain.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            for values in callback.params["callback"](*arguments):
                yield np.asarray(values, np.float32).tobytes()
