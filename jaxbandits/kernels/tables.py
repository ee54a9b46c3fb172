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


def with_tables(tree: Any) -> Any:
    """The tree with each of its arrays in a `Table`."""
    return jax.tree.map(lambda leaf: Table(np.asarray(leaf)) if eqx.is_array(leaf) else leaf, tree)


def without_tables(tree: Any) -> Any:
    """Undoes `with_tables`."""
    return jax.tree.map(
        lambda node: node.values if is_table(node) else node, tree, is_leaf=is_table
    )
