"""A live experiment's data so far, from summaries or from one row for each unit."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jaxbandits.errors import InputError, suggest
from jaxbandits.launch.planning.design import Design, spelling
from jaxbandits.launch.planning.epochs import epoch_numbers
from jaxbandits.suite.sources.tables import DataTable, read_table

DataSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None

MAX_COUNT = 10**9
_KEYS, _SUMMARIES = ("epoch", "arm"), ("count", "mean", "variance")
_OPTIONAL = (*_SUMMARIES, "outcome", "metric", "segment")
_LABELS = (*_KEYS, "metric", "segment")


class Observed(NamedTuple):
    """Tables of the epochs that have run, by arm, and by metric or segment."""

    assigned: np.ndarray
    units: np.ndarray  # those with results
    means: np.ndarray
    variance: np.ndarray  # 0 for fewer than two units


def read_observed(source: DataSource, design: Design, pilot: bool = False) -> Observed:
    """A `pilot` is another experiment on the same arms, with epochs of its own."""
    columns = max(design.problem.metric_count, len(design.names.segments))
    if source is None:
        return Observed(*np.zeros((4, 0, len(design.arms), columns)))
    data = _table(source)
    epoch = epoch_numbers(data, None if pilot else design.problem)
    arm = _numbered(data, "arm", design.arms)
    shape = (epoch.max() + 1, len(design.arms), columns)
    cell = np.ravel_multi_index((epoch, arm, _columns(data, design)), shape)
    may_wait = epoch >= shape[0] - (design.problem.delay or 0)
    summaries = [name in data.cells for name in _SUMMARIES]
    if all(summaries):
        count, mean, variance = _summaries(data, cell, may_wait)
    elif "outcome" in data.cells and not summaries[0]:
        mean = _results(data, "outcome", may_wait)
        count, variance = np.ones_like(mean), np.zeros_like(mean)
    else:
        lacking = ", ".join(repr(name) for name in _SUMMARIES if name not in data.cells)
        raise InputError(
            f"{data.path} lacks {lacking}; give count, mean and variance for each epoch and arm, "
            "or else one row for each unit, with its outcome and no count"
        )
    if design.logistic:
        column = "mean" if all(summaries) else "outcome"
        data.refuse((mean < 0) | (mean > 1), column, "should be from 0 to 1 in a logistic model")

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, int(np.prod(shape)))

    known = np.where(np.isnan(mean), 0, count)
    mean, variance, units = np.nan_to_num(mean), np.nan_to_num(variance), total(known)
    means = total(known * mean) / np.maximum(units, 1)
    squares = np.maximum(known - 1, 0) * variance
    if not all(summaries):
        squares = known * (mean - means[cell]) ** 2
    tables = (total(count), units, means, total(squares) / np.maximum(units - 1, 1))
    return Observed(*(table.reshape(shape) for table in tables))


def _table(source: "str | os.PathLike[str] | pd.DataFrame") -> DataTable:
    if not isinstance(source, pd.DataFrame):
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"data: should be a file or a DataFrame, not {type(source).__name__}")
        if not os.path.isfile(source):  # noqa: PTH113  (unlike Path.is_file, it never raises)
            raise InputError(f"{source}: no such data file; before the first epoch, give none")
        source = Path(source)
    return read_table(source, _KEYS, _OPTIONAL, _LABELS)


def _numbered(data: DataTable, column: str, names: Sequence[str]) -> np.ndarray:
    codes, labels = pd.factorize(data.text(column))
    numbers = pd.Index(map(spelling, names)).get_indexer([spelling(label) for label in labels])
    if (numbers < 0).any():
        fix = suggest(labels[np.argmax(numbers < 0)], names)
        data.refuse(numbers[codes] < 0, column, f"is an unknown {column}, not in the design; {fix}")
    return numbers[codes]


def _columns(data: DataTable, design: Design) -> np.ndarray:
    """Each row's metric or segment."""
    numbers = np.zeros(len(data.cells), int)
    for column, names in (("metric", design.names.metrics), ("segment", design.names.segments)):
        if column in data.cells and names:
            numbers += _numbered(data, column, names)
        elif column in data.cells:
            labels = data.text(column)
            cause = f"is a second {column}; list them all in problem.{column}s, or keep one"
            data.refuse(labels != labels[0], column, cause)
        elif len(names) > 1:
            raise InputError(f"{data.path} needs a column {column!r}, for problem.{column}s")
    return numbers


def _results(data: DataTable, column: str, may_lack: np.ndarray) -> np.ndarray:
    values = data.numbers(column, may_be_missing=True)
    cause = "is not a number; fill it in, or set problem.delay if results arrive late"
    data.refuse(np.isnan(values) & ~may_lack, column, cause)
    return values


def _summaries(data: DataTable, cell: np.ndarray, may_wait: np.ndarray) -> tuple[np.ndarray, ...]:
    count = data.numbers("count", whole=True)
    data.refuse(count < 0, "count", "is negative; it should be the number of units")
    data.refuse(count % 1 != 0, "count", "is not a whole number of units")
    data.refuse(count > MAX_COUNT, "count", f"is above the limit of {MAX_COUNT:,}")
    mean = _results(data, "mean", may_wait | (count == 0))
    variance = data.numbers("variance", may_be_missing=True)
    data.refuse(variance < 0, "variance", "is negative; it should be that of one unit's outcome")
    lacking = np.isnan(variance) & ~np.isnan(mean) & (count > 1)
    data.refuse(lacking, "variance", "is not a number; give that of one unit's outcome")
    if (repeated := pd.Index(cell).duplicated()).any():
        first = data.cells.index[np.argmax(cell == cell[np.argmax(repeated)])]
        data.refuse(repeated, "arm", f"repeats the epoch and arm of row {first}; merge the two")
    return count, mean, variance
