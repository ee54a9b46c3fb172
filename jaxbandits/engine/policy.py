"""What the policies of every setting have in common."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import equinox as eqx
import jax

from jaxbandits.kernels.arrays import each_run
from jaxbandits.kernels.repeats import watched
from jaxbandits.kernels.tables import is_table, without_tables

Result = TypeVar("Result")


class Policy(eqx.Module):
    """A policy's fields are its parameters, set from the suite file.

    Floats and arrays, those of a network too, are traced, so a sweep over floats compiles once.
    Other values are compiled in.

    A class may make two promises by setting these to True in its own body. The built-in policies
    make both; a subclass inherits neither, since it may have broken them.

    - `runs_last`: the code also works with an extra last axis over runs, because it names
      `axis=0` in every reduction. It then runs without `vmap`, which is faster.
    - `unit_free`: shifting the rewards, or scaling them along with `sigma`, changes no choice.
      Rewards then arrive centred and scaled, so that float32 loses nothing of them.
    """

    runs_last: ClassVar[bool]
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
    """`function(policy, *arguments)` on every lane, in the fastest way that the policy allows."""
    tables, laned = eqx.partition(policy, is_table, is_leaf=is_table)

    def opened(laned: Policy, *arguments: Any) -> Result:
        return function(without_tables(eqx.combine(tables, laned, is_leaf=is_table)), *arguments)

    # A user's family or question is written for one run too, and a policy may call it.
    parts = jax.tree.leaves(arguments, is_leaf=_is_users_module)
    if promises(policy, "runs_last") and not any(map(_is_users_module, parts)):
        return watched(opened)(laned, *arguments)
    return each_run(watched(opened), laned, *arguments)


def _is_users_module(node: Any) -> bool:
    return isinstance(node, eqx.Module) and not is_built_in(node)


def _is_users_code(node: Any) -> bool:
    return _is_users_module(node) or callable(node)
