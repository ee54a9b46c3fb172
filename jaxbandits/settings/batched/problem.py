"""The `[problem]` table of a batched suite."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from jaxbandits.validation import Numbers, Positives, Spec, one_or_list

MAX_EPOCHS = 1000
MAX_BATCH = 10**9


class Prior(Spec):
    mean: Numbers
    sd: Positives


class BatchedProblem(Spec):
    epochs: Annotated[int, Field(ge=1, le=MAX_EPOCHS)]
    batch: Annotated[Any, one_or_list(Annotated[int, Field(ge=1, le=MAX_BATCH)])]
    prior: Prior | None = None

    @model_validator(mode="after")
    def _one_batch_for_each_epoch(self) -> Self:
        if isinstance(self.batch, list) and len(self.batch) != self.epochs:
            raise ValueError(
                f"batch lists {len(self.batch)} sizes for {self.epochs} epochs; "
                "give one size, or one for each epoch"
            )
        return self

    @property
    def batches(self) -> np.ndarray:
        return np.full(self.epochs, self.batch, dtype=np.int64)
