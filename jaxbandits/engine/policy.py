"""What the policies of every setting have in common."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import equinox as eqx
import jax

from jaxbandits.kernels.layout import each_run
from jaxbandits.kernels.repeats import watched
from jaxbandits.kernels.tables import is_table, without_tables

Result = TypeVar("Result")


class Policy(eqx.Module):
    """A policy's fields are its parameters, set from the suite file.

    Floats and arrays, those of a network too, are traced, so a sweep over floats compiles once.
    Other values are compiled in.

    A class may set `unit_free` to True in its own body, as a promise that shifting the rewards, or
    scaling them along with `sigma`, changes no choice. Rewards then arrive centred and scaled, so
    that float32 loses nothing of them. A subclass does not inherit it, since it may have broken it.
    """

    unit_free: ClassVar[bool]
    # Whether it ignores the spare arms of `arms/padding.py`, as most built-in policies do.
    pads: ClassVar[bool]


def is_built_in(value: Any) -> bool:
    return type(value).__module__.startswith("jaxbandits.")


def promises(value: Any, promise: str) -> bool:
    return bool(vars(type(value)).get(promise, is_built_in(value)))


def has_users_code(tree: Any) -> bool:
    """Whether there is a Module of the user's in the tree, or a function."""
    return any(map(_is_users_code, jax.tree.leaves(tree, is_leaf=_is_users_module)))


def call(policy: Policy, function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(policy, *arguments)` on every lane."""
    # Built-in code takes whole blocks as they are. A user's family or question is written for one
    # run, as their policy is, and any policy may call it.
    if not any(map(_is_users_module, jax.tree.leaves((policy, arguments), _is_users_module))):
        return function(policy, *arguments)
    tables, laned = eqx.partition(policy, is_table, is_leaf=is_table)

    def opened(laned: Policy, *arguments: Any) -> Result:
        return function(without_tables(eqx.combine(tables, laned, is_leaf=is_table)), *arguments)

    return each_run(watched(opened), laned, *arguments)


def _is_users_module(node: Any) -> bool:
    return isinstance(node, eqx.Module) and not is_built_in(node)


def _is_users_code(node: Any) -> bool:
    return _is_users_module(node) or callable(node)
