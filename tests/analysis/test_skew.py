"""Intervals and ranks where a few runs lose far more than the rest."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import UNIFORM, batched, coins, regret
from scipy import stats

import jaxbandits
from jaxbandits.analysis.contests import Contest
from jaxbandits.analysis.formats import leaderboard_tables
from jaxbandits.analysis.summaries import summarise_runs
from jaxbandits.analysis.verdict import verdict
from jaxbandits.store.parts import Segment


def stuck(rng, shape, share=0.03):
    return rng.gamma(4, 0.25, shape) * np.where(rng.random(shape) < share, 100, 1)


# How to draw them, and their mean.
LAWS = {
    "normal": (lambda rng, shape: rng.normal(10, 2, shape), 10),
    "signed": (lambda rng, shape: rng.exponential(1, shape) - 1, 0),
    "exponential": (lambda rng, shape: rng.exponential(1, shape), 1),
    "log-normal": (lambda rng, shape: rng.lognormal(0, 1, shape), np.exp(0.5)),
    "wide log-normal": (lambda rng, shape: rng.lognormal(0, 1.5, shape), np.exp(1.125)),
    "stuck": (stuck, 3.97),
}


def summary_of(values, pieces=1, signed=False):
    """Each row is a job, whose runs are spread over some parts."""

    def part(own):
        segments = [Segment(str(job), 0, own.shape[1]) for job in range(len(own))]
        return SimpleNamespace(segments=segments, read=lambda _: pa.table({"x": own.ravel()}))

    parts = [part(own) for own in np.array_split(values, pieces, axis=1)]
    return summarise_runs(parts, ["x"], {"x": list(map(str, range(len(values) * signed)))})


def contest_of(values):
    """Of one instance, with a row of runs for each variant."""
    summary, no = summary_of(values), np.zeros((len(values), 1), bool)
    cells = {key: summary[[f"x_{key}"]].to_numpy() for key in ("mean", "se", "low", "high")}
    cells |= dict.fromkeys(("censored", "rate", "blind", "chance"), no)
    cells |= {"runs": no + values.shape[1], "signed": summary[["x_signed"]].to_numpy()}
    return Contest.of(cells, lambda: values)


@pytest.mark.parametrize(
    ("law", "runs", "least"),
    [
        *[("normal", runs, 0.94) for runs in (3, 10, 1000)],
        *[("exponential", runs, 0.93) for runs in (5, 30, 1000)],
        ("signed", 30, 0.93),
        ("log-normal", 10, 0.89),
        ("log-normal", 100, 0.93),
        ("wide log-normal", 100, 0.89),
        ("wide log-normal", 1000, 0.93),
        ("stuck", 100, 0.9),
        ("stuck", 300, 0.94),
        ("stuck", 1000, 0.94),
    ],
)
def test_intervals_cover_and_stay_above_zero(law, runs, least):
    draw, truth = LAWS[law]
    summary = summary_of(draw(np.random.default_rng(0), (4000, runs)), signed=law == "signed")
    assert least < ((summary["x_low"] <= truth) & (truth <= summary["x_high"])).mean() < 0.975
    assert (summary["x_low"] >= 0).all() == (law != "signed")


@pytest.mark.parametrize("count", [1, 3, 20])
def test_a_few_large_values_get_the_interval_of_their_count(count):
    row = summary_of(np.array([[0.0] * (10_000 - count) + [1e4] * count])).iloc[0]
    assert row.x_high >= stats.gamma.ppf(0.975, count + 1)
    assert 0 < row.x_low == pytest.approx(stats.gamma.ppf(0.025, count), abs=0.02)
    lifted = summary_of(np.array([[1e3] * (10_000 - count) + [11e3] * count])).iloc[0]
    assert lifted.x_high - 1e3 == pytest.approx(stats.gamma.ppf(0.975, count + 1), rel=0.01)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_skew_is_the_same_however_the_runs_are_stored(scale):
    values = stuck(np.random.default_rng(1), (5, 200))
    summary = summary_of(scale * values, pieces=7)
    np.testing.assert_allclose(summary["x_skew"], stats.skew(values, axis=1) / 200**0.5)
    np.testing.assert_allclose(summary["x_high"], scale * summary_of(values)["x_high"])


def test_ratios_cover_whichever_side_has_the_tail():
    rng = np.random.default_rng(2)
    contest = contest_of(np.vstack([rng.normal(10, 0.1, (1, 200)), stuck(rng, (1500, 200))]))
    _, low, high = contest.ratios(0)
    assert low.min() > 0 and 0.92 < ((low < 0.397) & (high > 0.397))[1:].mean() < 0.975
    _, inverse_low, inverse_high = contest.ratios(1)
    np.testing.assert_allclose([inverse_low[0], inverse_high[0]], [1 / high[1], 1 / low[1]])


def test_a_ratio_that_can_be_negative_has_an_interval_that_is():
    contest = contest_of(np.array([[5.0, 6, 5, 6], [-3, 4, -2, 3]]))
    assert contest.ratios(0).low[1] < 0 < contest.ratios(0).value[1]


def test_noise_earns_no_place_above_a_lesser_mean():
    values = np.random.default_rng(3).normal([[5], [5], [6.45], [5], [100]], 0.5, (5, 100))
    values[0, 0], values[3] = 1500, values[1]
    contest = contest_of(values)
    assert contest.order().tolist() == [1, 3, 2, 0, 4]
    assert contest.ranks().tolist() == [3, 1, 3, 1, 5]


def test_a_folder_of_skewed_regrets(run):
    policies = [{"name": "greedy"}, {"name": "thompson"}, {"name": "ucb"}, UNIFORM]
    instances = [coins(0.9, 0.5, name=str(number)) for number in range(30)]
    results = run(regret(policies, instances, runs=20, horizon=1000))
    for table in (results.summary, results.curves, results.leaderboard):
        assert (table.filter(regex="low$").fillna(0) >= 0).all(axis=None)
    assert (results.summary["regret_mean"] < 2 * results.summary["regret_se"]).any()
    ends = results.curves[results.curves["time"] == 1000]
    np.testing.assert_allclose(ends["regret_high"], results.summary["regret_high"])
    for _, rows in results.leaderboard.groupby("group"):
        assert rows["mean"].is_monotonic_increasing and rows["rank"].is_monotonic_increasing
    assert any("=" in "".join(one.table["rank"]) for one in leaderboard_tables(results))
    assert "thompson has a mean rank" in " ".join(verdict(results))


def test_drift_allows_a_negative_interval_before_any_run_is_negative(run):
    drifting = {"name": "drift", "family": "gaussian", "means": [[0, 1], [2, 0]]}
    steady = drifting | {"name": "steady", "means": [[1, 0], [3, 1]]}
    problem = {"epochs": 2, "batch": 10}
    results = run(batched(instances=[drifting, steady], problem=problem))
    signed = [one.get("signed") for one in results.manifest["instances"]]
    assert signed == [["cumulative_regret", "total_regret"], None]
    assert results.curves["cumulative_regret_high"].tolist() == pytest.approx([-5, 5, 5, 15])
    # A folder from before instances said so.
    for one in results.manifest["instances"]:
        one.pop("signed", None)
    results.folder.manifest.write_text(json.dumps(results.manifest))
    pd.testing.assert_frame_equal(jaxbandits.Results(results.folder.path).curves, results.curves)
