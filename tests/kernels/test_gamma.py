"""The bound on the approximate samplers: 1e-3 on the CDF, and 10% on tails down to 1e-6."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from jaxbandits.kernels.gamma import beta, log_gamma_quantile
from jaxbandits.kernels.streams import Stream

NORMALS = np.linspace(-5.42, 5.42, 4001)
KEYS = np.random.default_rng(0).integers(0, 2**32, (2, 200_000), dtype=np.uint32)


def assert_close(below, above, exact_below, exact_above):
    assert np.abs(below - exact_below).max() <= 1e-3
    for found, exact in ((below, exact_below), (above, exact_above)):
        np.testing.assert_allclose(found[exact >= 1e-6], exact[exact >= 1e-6], rtol=0.1)


def log_quantiles(shape):
    return np.float64(jax.jit(log_gamma_quantile)(np.float32(shape), np.float32(NORMALS)))


def test_gamma_at_every_shape():
    for shape in np.float32([*np.linspace(1, 10, 91), *np.geomspace(10, 2e9, 60)]).tolist():
        logs = log_quantiles(shape)
        assert (np.diff(logs) > 0).all()
        if shape < 1e5:
            quantiles = shape * np.exp(logs)
            found = special.gammainc(shape, quantiles), special.gammaincc(shape, quantiles)
        else:  # SciPy's own tails fail here, where the cube root is normal to 1e-6
            normal = 3 * np.sqrt(shape) * (np.expm1(logs / 3) + 1 / (9 * shape))
            found = special.ndtr(normal), special.ndtr(-normal)
        assert_close(*found, special.ndtr(NORMALS), special.ndtr(-NORMALS))


SHAPES = [1, 1.3, 2, 3, 7, 50, 1e4, 1e7]


@pytest.mark.parametrize("a", SHAPES)
def test_beta_at_every_pair_of_shapes(a):
    """The sampler's own law, by integrating over the normal behind the narrower gamma."""
    weights = stats.norm.pdf(NORMALS) / stats.norm.pdf(NORMALS).sum()
    chances = np.geomspace(1.01e-6, 0.5, 40)
    for b in (b for b in SHAPES if b >= a):
        x = np.concatenate([stats.beta.ppf(chances, a, b), stats.beta.isf(chances, a, b)])
        needed = special.logit(x)[:, None] + np.log(b / a) + log_quantiles(b)
        normal = np.interp(needed, log_quantiles(a), NORMALS, -np.inf, np.inf)
        found = special.ndtr(normal) @ weights, special.ndtr(-normal) @ weights
        assert_close(*found, stats.beta.cdf(x, a, b), stats.beta.sf(x, a, b))


@pytest.mark.parametrize(
    ("a", "b", "small"),
    [(1, 1, False), (3, 500, False), (1e6, 2e6, False), (0.2, 0.5, True), (4, 0.7, True)],
)
def test_beta_draws(a, b, small):
    shapes = (np.full(KEYS.shape[1], shape, np.float32) for shape in (a, b))
    draws = jax.jit(lambda a, b: beta(a, b, Stream(KEYS, 0), small_shapes=small))(*shapes)
    assert stats.kstest(np.float64(draws), stats.beta(a, b).cdf).statistic < 0.005
