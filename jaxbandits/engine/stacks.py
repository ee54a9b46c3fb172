"""Solving many instances side by side on the host, and each distinct one once."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxbandits.engine.lanes import stack, stacking_key

Tree = TypeVar("Tree")


def alike(trees: Sequence[Any]) -> list[list[int]]:
    """The positions of the trees, in groups that `stack` can join."""
    shapes: dict[Hashable, list[int]] = {}
    for index, tree in enumerate(trees):
        shapes.setdefault(stacking_key(tree), []).append(index)
    return list(shapes.values())


def in_stacks(trees: Sequence[Tree]) -> Iterator[tuple[list[int], Tree]]:
    for indices in alike(trees):
        yield indices, stack([trees[index] for index in indices], [1] * len(indices))


def distinct_lanes(tree: Any) -> tuple[np.ndarray, np.ndarray]:
    """One lane of each kind in a tree of arrays, and each lane's place among those."""
    rows = np.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(tree)])
    # Lanes come in stretches of one job, and sorting is slow.
    fresh = np.append(True, (rows[:, 1:] != rows[:, :-1]).any(axis=0))
    starts = np.flatnonzero(fresh)
    _, first, kind = np.unique(rows[:, starts], axis=1, return_index=True, return_inverse=True)
    return starts[first], kind.ravel()[fresh.cumsum() - 1]
