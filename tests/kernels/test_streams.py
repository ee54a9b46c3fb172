import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxbandits.kernels.streams import Stream, host_uniforms, threefry, to_normal, to_uniform

KEYS = np.random.default_rng(0).integers(0, 2**32, (2, 20_000), dtype=np.uint32)


def test_threefry_is_jaxs_generator_on_both_host_and_device():
    key, counters = KEYS[:, 0], KEYS[:, :100]
    expected = jax.extend.random.threefry_2x32(key, counters)
    np.testing.assert_array_equal(threefry(key[:, None], *counters), expected)
    np.testing.assert_array_equal(jax.jit(threefry)(key, *counters), expected)


def test_extreme_bits_stay_inside_the_open_interval():
    bits = jnp.array([0, 2**32 - 1], jnp.uint32)
    low, high = to_uniform(bits)
    assert 0 < low < 1e-9 and 1 - 1e-7 < high < 1
    np.testing.assert_allclose(
        to_normal(bits), stats.norm.ppf(2.0**-25) * np.array([1, -1]), rtol=1e-4
    )


def test_normals_match_the_quantile_far_into_both_tails():
    tail = np.geomspace(1e-6, 0.5, 500)
    for chance, side in ((tail, stats.norm.cdf), (1 - tail, stats.norm.sf)):
        drawn = to_normal(jnp.array((chance * 2**32).astype(np.uint32)))
        np.testing.assert_allclose(side(np.float64(drawn)), tail, rtol=1e-4, atol=4e-8)


def test_successive_calls_steps_and_slots_are_independent():
    rng = Stream(KEYS, 3)
    draws = [*rng.normal((3, KEYS.shape[1])), rng.normal(), Stream(KEYS, 4).normal()]
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 0.03
    assert stats.kstest(np.ravel(draws), "norm").pvalue > 1e-3


def test_one_run_code_under_vmap_gets_the_same_numbers():
    keys = KEYS[:, :8]
    each = jax.vmap(lambda key: Stream(key, 5).uniform((3,)), in_axes=1, out_axes=1)(keys)
    np.testing.assert_array_equal(each, Stream(keys, 5).uniform((3, 8)))


def test_host_uniforms_are_uniform_and_do_not_depend_on_the_other_keys():
    uniforms = host_uniforms(KEYS, 3)
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-3
    np.testing.assert_array_equal(host_uniforms(KEYS[:, 7:8], 2), uniforms[:2, 7:8])
