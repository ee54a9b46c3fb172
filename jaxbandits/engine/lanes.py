"""Laying runs out side by side."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxbandits.kernels.tables import is_table

Tree = TypeVar("Tree")

# For each kind of device: the float32 working set that a block aims for, and its widths. Below 64
# lanes LLVM unrolls the loop over lanes instead of vectorising it.
_BLOCK_FLOATS = {"cpu": 2**15, "accelerator": 2**25}
_WIDTHS = {"cpu": (64, 256), "accelerator": (128, 2**15)}
# A run this large fills a core's vector units by itself, and alone it stays in the cache.
_ALONE_FLOATS = 2**13
# Memory comes before speed where a single run is large.
_MOST_FLOATS = 2**26


def device_kind() -> str:
    return "cpu" if jax.default_backend() == "cpu" else "accelerator"


def block_width(hot_floats: int, held_floats: int, kind: str) -> int:
    """How many runs are compiled side by side.

    Rounding differs between widths, so this must not depend on how much work there is.
    """
    if kind == "cpu" and hot_floats >= _ALONE_FLOATS:
        return 1
    fast = int(np.clip(_BLOCK_FLOATS[kind] // hot_floats, *_WIDTHS[kind]))
    return 2 ** (max(min(fast, _MOST_FLOATS // held_floats), 1).bit_length() - 1)


def _varies(leaf: Any) -> bool:
    return isinstance(leaf, float | np.ndarray)


def stacking_key(tree: Any) -> Hashable:
    """Equal for trees that differ only in their floats and arrays, and so can share a block."""
    leaves, structure = jax.tree.flatten(tree, is_leaf=is_table)
    return structure, *(
        np.shape(leaf) if _varies(leaf) else id(leaf) if is_table(leaf) else (type(leaf), leaf)
        for leaf in leaves
    )


def stack(trees: Sequence[Tree], repeats: Sequence[int]) -> Tree:
    """Trees with one `stacking_key`, as one tree with a lane for each repeat of each."""

    def spread(*leaves: Any) -> Any:
        if not _varies(leaves[0]):
            return leaves[0]
        return np.repeat(np.stack(leaves, axis=-1), repeats, axis=-1)

    return jax.tree.map(spread, *trees, is_leaf=is_table)


def one_lane(tree: Tree, lane: int) -> Tree:
    """Undoes `stack`, for one lane."""
    return jax.tree.map(
        lambda leaf: leaf[..., lane] if _varies(leaf) else leaf, tree, is_leaf=is_table
    )
