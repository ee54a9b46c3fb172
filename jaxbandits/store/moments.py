"""Counts, means and sums of squared deviations, which merge without losing precision."""

import numpy as np
import pandas as pd


def segment_moments(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the squared deviations of each stretch of the last axis."""
    values, starts = np.asarray(values, dtype=float), np.cumsum(sizes) - sizes
    means = np.add.reduceat(values, starts, axis=-1) / sizes
    deviations = values - np.repeat(means, sizes, axis=-1)
    return means, np.add.reduceat(deviations**2, starts, axis=-1)


def merge_moments(pieces: pd.DataFrame, keys: list[str], metrics: list[str]) -> pd.DataFrame:
    """One row for each value of `keys`, from `runs`, `METRIC_mean` and `METRIC_squares`."""
    group = pieces.groupby(keys, sort=False).ngroup().to_numpy()
    merged = pieces[keys].drop_duplicates().reset_index(drop=True)
    runs = pieces["runs"].to_numpy()
    merged["runs"] = np.bincount(group, runs).astype(np.int64)
    for metric in metrics:
        means = pieces[f"{metric}_mean"].to_numpy()
        overall = np.bincount(group, runs * means) / merged["runs"].to_numpy()
        squares = pieces[f"{metric}_squares"].to_numpy() + runs * (means - overall[group]) ** 2
        merged[f"{metric}_mean"], merged[f"{metric}_squares"] = overall, np.bincount(group, squares)
    return merged
