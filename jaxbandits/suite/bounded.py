"""Instances whose laws have any shape on a known range: `beta` and `finite`."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field

from jaxbandits.arms.bounded import BetaLaws, Bounded, FiniteLaws
from jaxbandits.errors import InputError
from jaxbandits.suite.instance import ArmsTable, Context, Instance
from jaxbandits.validation import MAX_ARMS, Number, one_or_list, parse, per_arm

MAX_PROBABILITIES = 10**6


def _rising(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("should be [lowest, highest], with the lowest below the highest")
    return ends


class RangeTable(ArmsTable):
    range: Annotated[list[Number], AfterValidator(_rising)] = Field(
        default_factory=lambda: [0.0, 1.0]
    )

    @property
    def ends(self) -> tuple[float, float]:
        """The range's low end and its width."""
        return self.range[0], self.range[1] - self.range[0]

    @property
    def outside(self) -> str:
        low, high = self.range
        return f"is outside the range [{low:g}, {high:g}]; set range = [lowest, highest]"

    def is_outside(self, values: np.ndarray) -> np.ndarray:
        return (values < self.range[0]) | (values > self.range[1])

    def rescaled(self, values: np.ndarray) -> np.ndarray:
        low, width = self.ends
        return (values - low) / width

    def finite_laws(self, values: np.ndarray, weights: np.ndarray, key: str) -> FiniteLaws:
        """Laws from each arm's weights (columns) on the `values` (rows), which `key` gave."""
        if (wrong := values[self.is_outside(values)]).size:
            raise InputError(f"{key}: {wrong[0]:g} {self.outside}")
        if weights.shape[1] > MAX_ARMS or weights.size > MAX_PROBABILITIES:
            raise InputError(
                f"has {weights.shape[1]:,} arms with {len(values):,} values each; the limits are "
                f"{MAX_ARMS:,} arms and {MAX_PROBABILITIES:,} probabilities"
            )
        order = np.argsort(values, kind="stable")
        atoms, cumulative = self.rescaled(values[order]), weights[order].cumsum(axis=0)
        return FiniteLaws(Bounded.on(atoms), *self.ends, atoms, cumulative / cumulative[-1])


_Shapes = Annotated[Any, one_or_list(Annotated[float, Field(ge=1e-3, le=1e9)])]
_Probabilities = list[Annotated[float, Field(ge=0, le=1)]]


class _BetaTable(RangeTable):
    family: Literal["beta"]
    a: _Shapes
    b: _Shapes


class _FiniteTable(RangeTable):
    family: Literal["finite"]
    support: Annotated[list[Number], Field(min_length=1)]
    probabilities: Annotated[list[_Probabilities], Field(min_length=1)]


def read_beta(table: dict[str, Any], context: Context) -> list[Instance]:
    spec = parse(_BetaTable, table)
    arms = max(np.size(spec.a), np.size(spec.b), len(spec.arms or ()))
    if arms > MAX_ARMS:
        raise InputError(f"has {arms:,} arms; the limit is {MAX_ARMS:,}")
    laws = BetaLaws(Bounded(), *spec.ends, per_arm(spec.a, arms, "a"), per_arm(spec.b, arms, "b"))
    return spec.single("beta", laws)


def read_finite(table: dict[str, Any], context: Context) -> list[Instance]:
    spec = parse(_FiniteTable, table)
    for arm, row in enumerate(spec.probabilities):
        if len(row) != len(spec.support):
            raise InputError(
                f"probabilities[{arm}]: has {len(row)} values for a support of {len(spec.support)}"
            )
        if abs(sum(row) - 1) > 1e-6:
            raise InputError(f"probabilities[{arm}]: should add up to 1, not {sum(row):.7g}")
    laws = spec.finite_laws(np.array(spec.support), np.array(spec.probabilities).T, "support")
    return spec.single("finite", laws)


BOUNDED_FAMILIES = {"beta": read_beta, "finite": read_finite}
