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


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {key: item for key, item in vars(value).items() if item is not None}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.ascontiguousarray(value)
        return [array.shape, array.dtype.str, hashlib.sha256(array.data).hexdigest()]
    if callable(value) and not dataclasses.is_dataclass(value):
        return "function"  # its code has a fingerprint of its own
    return [type(value).__name__, vars(value) if dataclasses.is_dataclass(value) else repr(value)]
