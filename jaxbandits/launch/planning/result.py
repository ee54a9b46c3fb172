"""What `plan` answers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Plan:
    """The next batch of a live experiment, and what its data say so far.

    Attributes:
        epoch: The epoch planned, from 1. None after the last.
        arms: By arm: `units` in the next batch; the posterior's `mean`, `low` and `high`;
            `probability_best`; and `lift`, `lift_low` and `lift_high` over the control.
        lifts: The last three by metric and arm, if there are several metrics.
        segments: The next batch's units, arms by segments, if there are segments.
        expected_gain: For one unit, what this plan expects beyond equal shares.
        can_stop: Whether the data already show the decision to be right.
        decision: Once the experiment is over or can stop: an arm, a list for `top_k`, an arm for
            each segment, or a weight for each arm under an objective of your own.
    """

    epoch: int | None
    epochs: int
    control: str
    confidence: float
    arms: pd.DataFrame
    lifts: pd.DataFrame | None
    segments: pd.DataFrame | None
    expected_gain: float | None
    can_stop: bool
    decision: Any
    notes: list[str]

    @property
    def allocation(self) -> dict[str, int] | None:
        return None if self.epoch is None else self.arms["units"].to_dict()

    @property
    def probability_best(self) -> dict[str, float]:
        return self.arms["probability_best"].to_dict()

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""

        def lifts(table: pd.DataFrame) -> dict[str, Any]:
            renamed = {"lift": "estimate", "lift_low": "low", "lift_high": "high"}
            return table[list(renamed)].rename(columns=renamed).to_dict("index")

        by_metric = None
        if self.lifts is not None:
            by_metric = {name: lifts(self.lifts.loc[name]) for name in self.lifts.index.unique(0)}
        return {
            "epoch": self.epoch,
            "allocation": self.allocation,
            "probability_best": self.probability_best,
            "posterior": self.arms[["mean", "low", "high"]].to_dict("index"),
            "control": self.control,
            "confidence": self.confidence,
            "lift": lifts(self.arms),
            "lift_by_metric": by_metric,
            "allocation_by_segment": None if self.segments is None else self.segments.to_dict(),
            "expected_gain": self.expected_gain,
            "can_stop": self.can_stop,
            "decision": self.decision,
            "notes": self.notes,
        }
