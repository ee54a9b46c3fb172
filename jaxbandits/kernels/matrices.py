"""Linear algebra on one small matrix for each run, stored as [rows, columns, runs]."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxbandits.kernels.arrays import leading, materialise

# Up to this length a sum of products is one vectorised loop. Past it, a matrix product is faster.
_SHORT_AXIS = 32


def transpose(matrix: Array) -> Array:
    return jnp.swapaxes(matrix, 0, 1)


def diagonal_matrix(values: Float[Array, "n ..."]) -> Float[Array, "n n ..."]:
    return jnp.where(leading(jnp.eye(len(values), dtype=bool), values[None]), values[None], 0)


def diagonal(matrix: Float[Array, "n n ..."]) -> Float[Array, "n ..."]:
    return jnp.where(leading(jnp.eye(len(matrix), dtype=bool), matrix), matrix, 0).sum(axis=0)


def cross(left: Float[Array, "k i ..."], right: Float[Array, "k j ..."]) -> Float[Array, "i j ..."]:
    """The product of `left` transposed and `right`."""
    if len(left) <= _SHORT_AXIS:
        left, right = materialise(left), materialise(right)
        return materialise((left[:, :, None] * right[:, None]).sum(axis=0))
    return jnp.einsum("ki...,kj...->ij...", left, right, precision="highest")


class Roots(NamedTuple):
    """Triangular square roots of a matrix M: `cross(root, root)` is M or its inverse."""

    of_matrix: Float[Array, "n n ..."]
    of_inverse: Float[Array, "n n ..."]


def roots(matrix: Float[Array, "n n ..."]) -> Roots:
    """Both Cholesky factors of a positive definite matrix, from one Gaussian elimination.

    The inverse factor builds up in the entries that elimination clears, below the diagonal.
    """
    column = leading(jnp.arange(len(matrix)), matrix[0])
    row = column[:, None]
    # Rounding can push a pivot of a nearly singular matrix to zero or below.
    least = 1e-7 * diagonal(matrix)

    def eliminate(j: Array, work: Array) -> Array:
        pivot_row = materialise(work[j])
        pivot = jnp.maximum(pivot_row[j], least[j])
        factor = jnp.where(column > j, pivot_row / pivot, 0)[:, None]
        return jnp.where((row > j) & (column == j), -factor, work - factor * pivot_row[None])

    work = lax.fori_loop(0, len(matrix) - 1, eliminate, matrix)
    scale = lax.rsqrt(jnp.maximum(diagonal(work), least))[:, None]
    return Roots(
        of_matrix=jnp.where(column >= row, work, 0) * scale,
        of_inverse=jnp.where(column < row, work, column == row) * scale,
    )
