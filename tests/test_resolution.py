"""float32 either computes an instance rightly or refuses it."""

import numpy as np
import pytest
from helpers import assert_mean, coins
from invariance import errors
from scipy import stats

from jaxbandits import BatchedPolicy

RUNS = 8000


def gaussian(means, sigma=1.0):
    return {"family": "gaussian", "means": means, "sigma": sigma}


@pytest.mark.parametrize("policy", ["uniform", "equal_shares"])
def test_batched_rates_near_one_are_as_easy_as_those_near_zero(policy):
    problem, expected = {"epochs": 4, "batch": 10**8}, stats.norm.sf(1e-7 / (2.1e-6 / 2e8) ** 0.5)
    for rates in (coins(1e-6, 1.1e-6), coins(1 - 1.1e-6, 1 - 1e-6)):
        assert_mean(errors("batched", problem, {"name": policy}, rates, RUNS), expected)


@pytest.mark.parametrize("quiet", [1.0, 1e-3, 1e-4])
def test_the_model_weighs_very_unequal_sigmas_as_the_plain_test_does(quiet):
    problem, policy = {"epochs": 4, "batch": 1000}, {"name": "equal_shares"}
    for means in ([0, 0.1], [0.1, 0], [0, 3], [3, 0]):
        found = errors("batched", problem, policy, gaussian(means, [quiet, 99]), RUNS)
        assert_mean(found, stats.norm.sf(max(means) / np.hypot(quiet, 99) * 2000**0.5))


class NearestZero(BatchedPolicy):
    """Bets that rewards are centred on the best mean. Its promise is false."""

    unit_free = True

    def allocate(self, state, data, rng):
        return data.all_arms * 1.0, state

    def recommend(self, state, data):
        quiet = data.average()[0][0]
        return (abs(quiet) < 1e-5) * np.array([2.0, 0]) + np.array([0, 1.0])


def test_centring_tells_a_batched_policy_nothing():
    mirrored = (gaussian(means, [0.001, 99]) for means in ([0, 0.1], [0.1, 0]))
    problem, policy = {"epochs": 1, "batch": 1000}, {"name": NearestZero}
    found = [errors("batched", problem, policy, one, RUNS, draft=True) for one in mirrored]
    assert_mean(np.mean(found, axis=0), 0.5, slack=0.01)
