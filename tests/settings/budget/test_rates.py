"""L_inf and the rates, against reference figures and a search over a grid."""

import math

import numpy as np
import pytest
from helpers import budget, coins
from scipy import special

import jaxbandits

STARS = {"family": "finite", "support": [0, 0.5, 1]}
CEILINGS = ["rate_ceiling", "rate_ceiling_weak", "rate_ceiling_strong"]


def rates(*instances):
    named = [one | {"name": str(number)} for number, one in enumerate(instances)]
    return jaxbandits.bounds(budget(instances=named))


def test_l_inf_and_the_pairwise_rate_match_the_reference():
    stars = STARS | {"probabilities": [[0.5, 0.3, 0.2], [0.2, 0.4, 0.4]]}
    found = jaxbandits.l_inf(stars, [0.1, 0.45, 0.6, 0.9])[0]
    np.testing.assert_allclose(found, [0.256904, 0.0315049, 0.191275, 0.989937], rtol=1e-5)
    narrow = {"family": "finite", "support": [0.2, 0.4], "probabilities": [[0.5, 0.5]]}
    np.testing.assert_allclose(jaxbandits.l_inf(narrow, [0.4, 0.7])[0], [math.log(2), math.inf])
    row = rates(stars).iloc[0]
    np.testing.assert_allclose(
        [row.pair_rates[0], row.cut_offs[0]], [0.102895, 0.482473], rtol=1e-5
    )


def test_closed_forms():
    ties, normal, counts, waits = rates(
        coins(0.9, 0.1, 0.1),
        {"family": "gaussian", "means": [1003, 1000], "sigma": [1, 2]},
        {"family": "poisson", "means": [1, 4]},
        {"family": "exponential", "means": [2, 8]},
    ).itertuples()
    assert (ties.rate_gaps, ties.rate_successive_rejects) == pytest.approx((0.160, 0.255), abs=5e-4)
    assert ties.rate_ceiling_gaps == pytest.approx(5 / 0.09 * 0.64 / 3)
    assert np.isnan([ties.rate_ceiling_weak, ties.rate_ceiling_strong, normal.rate_gaps]).all()
    assert (normal.pair_rates[1], normal.cut_offs[1]) == pytest.approx((9 / 10, 1002.4))
    assert normal.rate_ceiling == pytest.approx(1 / 2)
    assert (counts.pair_rates[0], counts.cut_offs[0]) == pytest.approx((1, 2))
    assert (waits.pair_rates[0], waits.cut_offs[0]) == pytest.approx((math.log(25 / 16), 3.2))


def test_infinite_rates_and_tied_best_arms_say_so():
    apart = STARS | {"probabilities": [[1, 0, 0], [0, 0.5, 0.5]]}
    table = rates(apart, coins(0, 1), coins(0.5, 0.5, 0.1))
    assert np.isinf(table.loc[:1, ["rate_successive_rejects", *CEILINGS]]).all(axis=None)
    assert table.iloc[2, 1:].isna().all()


def random_laws(count, arms, seed):
    rng = np.random.default_rng(seed)
    support = [0, 0.2, 0.7, 1]
    rows = rng.dirichlet([0.5] * 4, (count, arms))
    return (
        np.array(support),
        rows,
        [STARS | {"support": support, "probabilities": one.tolist()} for one in rows],
    )


def test_ceilings_match_a_search_over_a_grid():
    support, rows, instances = random_laws(12, 5, 0)
    tilts = np.sinh(np.linspace(-6, 6, 4001))
    for row, found in zip(rows, rates(*instances).itertuples(), strict=True):
        row = row[np.argsort(-row @ support)]
        means = row @ support
        cumulants = special.logsumexp(tilts[:, None, None] * support, b=row, axis=2)
        strong = math.inf
        for j in range(2, 6):
            levels = np.linspace(means[j - 1], means[j - 2], 150)
            costs = (levels[:, None, None] * tilts[:, None] - cumulants).max(axis=1)
            strong = min(strong, (costs[:, j - 1 :] / (j - 1) + costs[:, :1] / j).min())
        assert found.rate_ceiling_strong == pytest.approx(strong, rel=5e-3)


def test_guarantees_beat_the_gaps_and_respect_the_ceilings():
    support, rows, finite = random_laws(60, 6, 1)
    rng = np.random.default_rng(2)
    shapes, chances = rng.uniform(0.3, 6, (10, 2, 6)), rng.uniform(size=(60, 6))
    betas = [{"family": "beta", "a": a.tolist(), "b": b.tolist()} for a, b in shapes]
    table = rates(*finite, *betas, *(coins(*one.tolist()) for one in chances))
    means = np.vstack([rows @ support, shapes[:, 0] / shapes.sum(axis=1), chances])
    gaps = means.max(axis=1, keepdims=True) - means
    assert (np.nan_to_num(np.stack(table["pair_rates"]), posinf=9) >= gaps**2 * (1 - 1e-9)).all()
    assert (table["rate_gaps"] <= table["rate_successive_rejects"]).all()
    guaranteed = table[["rate_uniform", "rate_successive_rejects"]].max(axis=1)
    assert (guaranteed <= table[[*CEILINGS, "rate_ceiling_gaps"]].min(axis=1) * (1 + 1e-9)).all()
    assert table[CEILINGS].notna().all(axis=None)
