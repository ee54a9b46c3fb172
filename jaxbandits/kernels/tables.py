"""Arrays that all the runs of a block share, instead of carrying a copy each."""

from typing import Any

import equinox as eqx
import jax
import numpy as np


class Table(eqx.Module):
    """An array without a run axis."""

    values: Any


def is_table(node: Any) -> bool:
    return isinstance(node, Table)


def is_numbers(leaf: Any) -> bool:
    """Whether it is an array that NumPy can hold, as one of random keys is not."""
    return eqx.is_array(leaf) and not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


class _Constant:
    """Compiled in, and known by its identity, since what it holds cannot be hashed."""

    def __init__(self, value: Any):
        self.value = value

    def __repr__(self) -> str:
        return type(self.value).__name__


def with_tables(tree: Any) -> Any:
    """The tree with each of its arrays in a `Table`, and every other leaf fit to be a key."""

    def wrapped(leaf: Any) -> Any:
        if is_numbers(leaf):
            return Table(np.asarray(leaf))
        try:
            hash(leaf)
        except TypeError:
            return _Constant(leaf)
        return leaf

    return jax.tree.map(wrapped, tree)


def without_tables(tree: Any) -> Any:
    """Undoes `with_tables`."""

    def opened(node: Any) -> Any:
        if isinstance(node, _Constant):
            return node.value
        return node.values if is_table(node) else node

    return jax.tree.map(opened, tree, is_leaf=is_table)
