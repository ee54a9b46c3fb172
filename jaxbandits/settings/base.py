"""What a setting provides to the rest of the package."""

import abc
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from jaxbandits.arms.laws import Laws
from jaxbandits.engine.episode import Episode, Luck
from jaxbandits.engine.policy import Policy
from jaxbandits.validation import Spec

Problem = TypeVar("Problem", bound=Spec)


class Column(NamedTuple):
    """A result column: its element type, and how many lists deep the elements lie."""

    dtype: str
    depth: int = 0


@dataclass(frozen=True)
class Scores:
    """The results of some runs, with the runs on the last axis of every array."""

    columns: dict[str, np.ndarray]
    # Each curve has a row for each of the setting's `times`.
    curves: dict[str, np.ndarray]


class Trial(NamedTuple):
    """An episode for the device, and the float64 scoring of its result on the host."""

    episode: Episode
    score: Callable[[dict[str, np.ndarray]], Scores]


class Cost(NamedTuple):
    """Rough needs of one run. They size blocks and chunks, and weight the progress bar."""

    hot_floats: int  # touched in the innermost loop
    held_floats: int  # held at all, on the host or the device
    operations: int


class Setting(abc.ABC, Generic[Problem]):
    name: ClassVar[str]
    problem_type: ClassVar[type[Spec]]
    policy_type: ClassVar[type[Policy]]
    policies: ClassVar[Mapping[str, type[Policy]]]
    columns: ClassVar[Mapping[str, Column]]
    # The further columns that each name in `record` adds.
    records: ClassVar[Mapping[str, Mapping[str, Column]]]
    # The column that ranks policies. Less is better.
    headline: ClassVar[str]
    bound_columns: ClassVar[tuple[str, ...]]
    # What a faulty policy did.
    fault: ClassVar[str]
    # Raise it when a change gives an unchanged suite other rows, so that old ones are not mixed in.
    revision: ClassVar[int]

    def check_problem(self, problem: Problem, record: tuple[str, ...]) -> None:
        """Raises `InputError` if the problem is too large for what is to be recorded."""

    @abc.abstractmethod
    def fit(self, laws: Laws, problem: Problem) -> Laws | None:
        """The laws as this problem uses them, or None if the instance's data are too short.

        Raises `InputError` if the two do not go together.
        """

    @abc.abstractmethod
    def check(self, policy: Any, laws: Laws, problem: Problem) -> None:
        """Raises `InputError` if the policy does not apply."""

    @abc.abstractmethod
    def cost(self, policy: Any, laws: Laws, problem: Problem, record: tuple[str, ...]) -> Cost: ...

    @abc.abstractmethod
    def times(self, problem: Problem) -> np.ndarray:
        """The times at which curves are recorded."""

    @abc.abstractmethod
    def trial(
        self, policy: Any, laws: Laws, problem: Problem, luck: Luck, record: tuple[str, ...]
    ) -> Trial:
        """Sets up runs. `policy`, `laws` and `luck` have one lane for each."""

    @abc.abstractmethod
    def bounds(self, laws: Laws, problem: Problem) -> dict[str, Any]:
        """The values of `bound_columns`, with None for what does not apply."""

    def all_columns(self, record: tuple[str, ...]) -> dict[str, Column]:
        recorded = {key: kind for name in record for key, kind in self.records[name].items()}
        return {**self.columns, **recorded}

    def unit(self, laws: Laws) -> float:
        """The unit in which this instance's regrets are added to those of others."""
        return 1.0


def ordered_sum(values: np.ndarray) -> np.ndarray:
    """The sum over axis 0, term by term. NumPy's own order depends on how many runs there are."""
    return values.cumsum(axis=0)[-1] if len(values) > 64 else functools.reduce(np.add, values)
