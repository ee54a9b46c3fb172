"""Fingerprints of everything that a row depends on."""

import dataclasses
import hashlib
import json
from typing import Any

import jax
import numpy as np
from pydantic import BaseModel


def digest(*parts: Any) -> str:
    """A fingerprint of plain values, arrays, tables of a suite and Modules.

    It names fields and not classes' modules, so that moving code orphans no results.
    """
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def part_digest(*parts: Any) -> str:
    """Of a policy, an instance or a problem, whose code is identified apart."""
    return digest(*parts, "")  # stored ids have this last, empty place


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {key: item for key, item in vars(value).items() if item is not None}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.ascontiguousarray(value)
        return [array.shape, array.dtype.str, hashlib.sha256(array.view(np.uint8).data).hexdigest()]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [type(value).__name__, vars(value)]
    # The numbers in a pytree are arguments of the traced program, and so no part of it.
    if not jax.tree_util.all_leaves([value]):
        return [type(value).__name__, jax.tree.leaves(value)]
    # What any other object does shows in the traced program. Its repr may hold an address.
    return "function" if callable(value) else [type(value).__name__, None]
