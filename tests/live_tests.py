"""Small designs and data for the tests of `plan`."""

import numpy as np
import pandas as pd

ARMS = ["control", "B", "C", "D", "E"]
FLAT = [0.03] * 5


def design(arms=5, options=None, **problem):
    table = {"arms": ARMS[:arms], "problem": {"epochs": 6, "batch": 40_000} | problem}
    return table | (options or {})


def summaries(counts, means, variances=None):
    """From tables of epochs by arms, or what broadcasts to them. Without variances, rates."""
    counts, means = np.broadcast_arrays(np.atleast_2d(counts), np.atleast_2d(means))
    variances = means * (1 - means) if variances is None else variances + 0 * means
    epoch, arm = np.indices(counts.shape).reshape(2, -1)
    columns = {"count": counts, "mean": means, "variance": variances}
    table = {"epoch": epoch + 1, "arm": np.array(ARMS)[arm]}
    return pd.DataFrame(table | {name: values.ravel() for name, values in columns.items()})


def drawn(counts, rates, seed=0):
    counts = np.atleast_2d(counts)
    return summaries(counts, np.random.default_rng(seed).binomial(counts, rates) / counts)


def as_meant(data):
    """With a `share` column that says that the split was the intended one."""
    return data.assign(share=data["count"] / data.groupby("epoch")["count"].transform("sum"))


def stacked(column, **tables):
    return pd.concat([table.assign(**{column: name}) for name, table in tables.items()])
