"""`source = "ratings"`: one row for each arm, with how often it got each score."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from jaxbandits.suite.bounded import RangeTable
from jaxbandits.suite.instance import Context, Instance
from jaxbandits.suite.sources.datasets import locate
from jaxbandits.suite.sources.tables import read_table
from jaxbandits.validation import Name, Number, parse


class _RatingsTable(RangeTable):
    source: Literal["ratings"]
    path: Name | None = None
    dataset: Literal["caption-508", "caption-651"] | None = None
    scores: Annotated[dict[str, Number], Field(min_length=1)]

    @model_validator(mode="after")
    def _one_file(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise ValueError("needs either a path or a dataset")
        return self


def read_ratings(table: dict[str, Any], context: Context) -> list[Instance]:
    spec = parse(_RatingsTable, table)
    data = read_table(locate(spec.path, spec.dataset, context), list(spec.scores))
    counts = np.array([data.numbers(column, whole=True) for column in spec.scores])
    for column, values in zip(spec.scores, counts, strict=True):
        data.refuse(
            (values < 0) | (values % 1 != 0), column, "should be a count: whole, and not negative"
        )
    data.refuse(
        counts.sum(axis=0) == 0,
        next(iter(spec.scores)),
        "and the row's other counts give it no ratings; remove it",
    )
    if counts.shape[1] > 3:
        totals = (2 * counts == counts.sum(axis=1, keepdims=True)).all(axis=0)
        data.refuse(
            totals, next(iter(spec.scores)), "is in a row that totals all the others; remove it"
        )
    laws = spec.finite_laws(np.array(list(spec.scores.values())), counts, "scores")
    return spec.single(spec.dataset or data.path.stem, laws)
