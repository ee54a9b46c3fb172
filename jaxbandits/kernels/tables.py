"""Arrays that all the runs of a block share, instead of carrying a copy each."""

from typing import Any

import equinox as eqx


class Table(eqx.Module):
    """An array without a run axis."""

    values: Any


def is_table(node: Any) -> bool:
    return isinstance(node, Table)
