"""Maximising a noisy, differentiable function of shares that sum to one."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float

Shares = Float[Array, "arms ..."]


def adam() -> Any:
    return optax.scale_by_adam(b1=0.5, b2=0.9, eps=1e-5)


def falling(steps: int) -> Float[Array, " steps"]:
    return jnp.linspace(1, 0, steps, endpoint=False)


def ascend(
    value: Callable[[Shares, Array], Array],
    even: Shares,
    floor: Array | float,
    noise: Float[Array, "steps ..."],
    learning_rate: Array | float,
) -> Shares:
    """The shares after one Adam step on `value(shares, noise[step])` for each step.

    They start at `even`, which also splits the fraction `floor` throughout.
    `value` should be of order one. The rate falls linearly, so that the noise averages out.
    """
    optimiser, logits = adam(), jnp.where(even > 0, 0.0, -jnp.inf).astype(even.dtype)

    def to_shares(logits: Shares) -> Shares:
        return floor * even + (1 - floor) * jax.nn.softmax(logits, axis=0)

    slope = jax.grad(lambda logits, noise: value(to_shares(logits), noise).sum())

    def step(state: tuple[Array, Any], inputs: tuple[Array, Array]) -> tuple[Any, None]:
        (logits, moments), (noise, decay) = state, inputs
        direction, moments = optimiser.update(slope(logits, noise), moments)
        return (logits + learning_rate * decay * direction, moments), None

    (logits, _), _ = lax.scan(step, (logits, optimiser.init(logits)), (noise, falling(len(noise))))
    return to_shares(logits)
