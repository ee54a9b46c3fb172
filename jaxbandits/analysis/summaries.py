"""From parts to means and intervals, a part at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxbandits.analysis.intervals import exact_interval, with_intervals
from jaxbandits.store.moments import merge_moments, segment_moments
from jaxbandits.store.parts import Part

# What goes on growing in a run that `max_pulls` has cut off.
CENSORED = ("stopping_time", "total_cost", "regret")
# The rare estimator's runs weigh at most this.
_HEAVIEST_WEIGHT = 50.0
_STATISTICS = ("mean", "sd", "se", "low", "high")


def summarise_runs(parts: Sequence[Part], metrics: list[str]) -> pd.DataFrame:
    """One row for each job. Squares are taken on each job's own scale, as errors reach 1e-300."""
    pieces = []
    for part in parts:
        table, sizes = part.read(metrics), np.array([s.size for s in part.segments])
        piece = {"job": [segment.job for segment in part.segments], "runs": sizes}
        for metric in metrics:
            values = table[metric].to_numpy().astype(float)
            peaks = np.maximum.reduceat(np.abs(values), np.cumsum(sizes) - sizes)
            power = np.where(peaks > 0, np.frexp(peaks)[1], -1100)
            moments = segment_moments(np.ldexp(values, -np.repeat(power, sizes)), sizes)
            piece[f"{metric}_mean"], piece[f"{metric}_squares"] = moments
            piece[f"{metric}_power"] = power
        pieces.append(pd.DataFrame(piece))
    if not pieces:
        return summarise_moments([], [], metrics)
    joined = pd.concat(pieces, ignore_index=True)
    powers = joined.groupby("job", sort=False)[[f"{metric}_power" for metric in metrics]].max()
    for metric in metrics:
        lift = joined[f"{metric}_power"] - powers[f"{metric}_power"].loc[joined["job"]].to_numpy()
        joined[f"{metric}_mean"] = np.ldexp(joined[f"{metric}_mean"], lift)
        joined[f"{metric}_squares"] = np.ldexp(joined[f"{metric}_squares"], 2 * lift)
    summary = summarise_moments([joined], [], metrics)
    for metric in metrics:
        columns = [f"{metric}_{name}" for name in _STATISTICS]
        summary[columns] = np.ldexp(summary[columns], powers[[f"{metric}_power"]].to_numpy())
    return summary


def summarise_moments(
    pieces: list[pd.DataFrame], keys: list[str], metrics: list[str]
) -> pd.DataFrame:
    if not pieces:
        moments = [f"{metric}_{name}" for metric in metrics for name in ("mean", "squares")]
        empty = pd.DataFrame(columns=["job", *keys, "runs", *moments], dtype=float)
        pieces = [empty.astype({"job": str, "runs": int})]
    merged = merge_moments(pd.concat(pieces, ignore_index=True), ["job", *keys], metrics)
    return with_intervals(merged, metrics)


def is_rate(rows: pd.DataFrame, metric: str, manifest: dict[str, Any]) -> np.ndarray:
    """Where the metric is 0 or 1 in every run."""
    if metric == "error":
        plain = [one["label"] for one in manifest["problems"] if one["estimator"] == "plain"]
        return rows["problem"].isin(plain).to_numpy()
    return np.full(len(rows), manifest["columns"][metric][0] == "bool")


def cut_off(rows: pd.DataFrame) -> "pd.Series[float]":
    """The share of each job's runs that `max_pulls` ended."""
    if "capped_mean" in rows:
        return rows["capped_mean"]
    return 1 - rows.get("stopped_mean", pd.Series(1.0, rows.index))


def refine_intervals(summary: pd.DataFrame, metrics: list[str], manifest: dict[str, Any]) -> None:
    """Makes those of rates exact, and leaves those of censored means open at the top."""
    runs = summary["runs"].to_numpy()
    for metric in metrics:
        mean, low, high = (
            summary[f"{metric}_{name}"].to_numpy() for name in ("mean", "low", "high")
        )
        if (rate := is_rate(summary, metric, manifest)).any():
            hits = np.round(np.where(rate, mean, 0) * runs)
            low, high = np.where(rate, exact_interval(hits, runs), [low, high])
        if metric == "error":
            unseen = np.minimum(_HEAVIEST_WEIGHT * exact_interval(0 * runs, runs)[1], 1)
            low, high = np.maximum(low, 0), np.where(~rate & (mean == 0), unseen, high)
        if metric in CENSORED:
            high = np.where(cut_off(summary) > 0, np.inf, high)
        summary[f"{metric}_low"], summary[f"{metric}_high"] = low, high
