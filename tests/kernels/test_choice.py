import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxbandits.kernels.choice import argmax, largest

RNG = np.random.default_rng(0)
BITS = RNG.integers(0, 2**32, 60_000, dtype=np.uint32)


@pytest.mark.parametrize("arms", [1, 2, 12, 13, 9250])
def test_a_lead_of_one_ulp_wins(arms):
    scores = np.ones((arms, 256), np.float32)
    best = RNG.integers(arms, size=256)
    scores[best, np.arange(256)] = np.nextafter(np.float32(1), np.float32(2))
    np.testing.assert_array_equal(jax.jit(argmax)(scores, BITS[:256]), best)


@pytest.mark.parametrize("arms", [5, 40])
def test_scores_that_xla_could_compute_twice_still_give_their_maximum(arms):
    values = RNG.normal(size=(arms, 4096)).astype(np.float32)
    chosen = jax.jit(lambda x, bits: argmax(x * 1.1 + 0.3, bits))(values, BITS[:4096])
    np.testing.assert_allclose(values[chosen, np.arange(4096)], values.max(axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("arms", "tied"),
    [(2, [0, 1]), (10, range(10)), (10, [0, 1, 2]), (40, [3, 4, 19, 35]), (200, range(200))],
)
def test_ties_are_broken_evenly(arms, tied):
    scores = np.full((arms, len(BITS)), -np.inf, np.float32)
    scores[list(tied)] = 0
    counts = np.bincount(jax.jit(argmax)(scores, BITS), minlength=arms)[list(tied)]
    assert counts.sum() == len(BITS)
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("arms", [3, 40])
def test_nan_is_reported_and_infinities_are_ordinary(arms):
    scores = np.zeros((arms, 4), np.float32)
    scores[0, 0], scores[-1, 1], scores[1, 2], scores[:, 3] = np.nan, np.nan, np.inf, -np.inf
    chosen = jax.jit(argmax)(scores, BITS[:4])
    assert chosen[:3].tolist() == [-1, -1, 1] and 0 <= chosen[3] < arms


def test_largest_takes_the_top_and_splits_ties_evenly():
    scores = jnp.array([-0.0, 3.0, 0.0, -jnp.inf, 0.0, -2.0])[:, None] * jnp.ones(30_000)
    bits = jnp.asarray(np.random.default_rng(0).integers(2**32, size=30_000, dtype=np.uint32))
    kept = np.asarray(largest(scores, jnp.int32(3), bits))
    assert (kept.sum(axis=0) == 3).all()
    np.testing.assert_allclose(kept.mean(axis=1), [2 / 3, 1, 2 / 3, 0, 2 / 3, 0], atol=0.012)
