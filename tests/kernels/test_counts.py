"""The samplers invert one uniform, so their whole law can be read off a grid of bits."""

import jax
import numpy as np
import pytest
from scipy import stats

from jaxbandits.kernels.counts import binomial, poisson

TAIL = np.geomspace(1e-6, 0.5, 3000)
CHANCES = np.concatenate([TAIL, 1 - TAIL])
BITS = (CHANCES * 2**32).astype(np.uint32)


def assert_quantiles(drawn, law):
    """Each count is right for a probability within 1e-3 of its own, and 10% in the tails."""
    drawn, slack = np.float64(drawn), np.minimum(1e-3, 0.1 * np.minimum(CHANCES, 1 - CHANCES))
    step = np.maximum(np.spacing(np.float32(drawn)), 1)  # float32 skips counts past 2^24
    assert np.all(law.cdf(drawn + step - 1) >= CHANCES - slack)
    assert np.all(law.cdf(drawn - step) <= CHANCES + slack)


@pytest.mark.parametrize("trials", [1, 2, 7, 43, 45, 60, 100, 1000, 10**5, 10**8, 10**9])
def test_binomial(trials):
    near_switch = [min(mean / trials, 0.5) for mean in (3, 21.9, 22.1, 30)]
    for chance in np.float32([1e-9, 1e-4, 0.02, 0.3, 0.5, 0.7, 0.999, *near_switch]):
        drawn = jax.jit(binomial)(np.float32(trials), chance, BITS)
        assert_quantiles(drawn, stats.binom(trials, float(chance)))


def test_certain_outcomes():
    edges = np.array([0, 2**31, 2**32 - 1], np.uint32)
    assert jax.jit(binomial)(np.float32(50), np.float32(0), edges).tolist() == [0] * 3
    assert jax.jit(binomial)(np.float32(50), np.float32(1), edges).tolist() == [50] * 3
    assert jax.jit(poisson)(np.float32(0), edges).tolist() == [0] * 3


@pytest.mark.parametrize("mean", [1e-7, 0.01, 0.5, 4, 14, 21.99, 22, 25, 100, 1e4, 1e7])
def test_poisson(mean):
    assert_quantiles(jax.jit(poisson)(np.float32(mean), BITS), stats.poisson(mean))
