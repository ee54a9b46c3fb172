import numpy as np
import pytest
from helpers import FOUR, QUESTIONS, STARS, confidence
from scipy import optimize, special

import jaxbandits
from jaxbandits.arms.empirical import k_inf

# In the order of QUESTIONS, from an independent solver.
TIMES = {
    "gaussian": [874.14, 970.916, 2790.05, 891.918, 4714.08, 817.022, 373.531, 158.025],
    "bernoulli": [215.9, 236.451, 694.519, 220.034, 1148.36, 201.775, 81.54, 37.816],
    "poisson": [476.761, 422.108, 1325.12, 400.043, 2399.4, 447.133, 120.926, 67.7585],
}
DIVERGENCES = {
    "bernoulli": lambda x, y: special.rel_entr(x, y) + special.rel_entr(1 - x, 1 - y),
    "exponential": lambda x, y: x / y - 1 - np.log(x / y),
}


def bounds(instance=FOUR, **problem):
    return jaxbandits.bounds(confidence(instances=[instance], **problem))


@pytest.mark.parametrize("family", TIMES)
def test_reference_times_of_the_eight_questions(family):
    found = bounds(FOUR | {"family": family}, sweep={"question": QUESTIONS})
    np.testing.assert_allclose(found["characteristic_time"], TIMES[family], rtol=1e-4)
    assert found["question"].tolist() == [question["name"] for question in QUESTIONS]
    assert (found["gap"] <= 1e-4).all()
    np.testing.assert_allclose(np.stack(found["weights"]).sum(axis=1), 1)
    assert found["weights"][5][0] < 1e-3 and found["weights"][6][2] < 1e-3


def test_the_gap_brackets_closed_forms_with_fifty_arms():
    rng = np.random.default_rng(0)
    means, sigma = rng.normal(size=50) + 1e6, rng.uniform(0.5, 2, 50)
    instance = {"family": "gaussian", "means": means.tolist(), "sigma": sigma.tolist()}
    questions = [{"name": "above_threshold", "threshold": 1e6}, {"name": "best_arm"}]
    best, rest = means.argmax(), means < means.max()
    needed = (means[best] - means[rest]) ** 2 / 2

    def total(variance):
        """All the pulls, if the best arm's mean has this variance."""
        return sigma[best] ** 2 / variance + (sigma[rest] ** 2 / (needed - variance)).sum()

    least = optimize.minimize_scalar(total, bounds=(0, needed.min()), options={"xatol": 1e-14})
    exact = np.array([(2 * sigma**2 / (means - 1e6) ** 2).sum(), least.fun])
    found = bounds(instance, sweep={"question": questions})
    time, gap = found["characteristic_time"], found["gap"]
    assert (gap <= 1e-4).all()
    assert (exact <= time * (1 + 1e-9)).all() and (exact >= time * (1 - gap - 1e-9)).all()


@pytest.mark.parametrize("family", DIVERGENCES)
@pytest.mark.parametrize(
    "question", [QUESTIONS[4] | {"epsilon": 0.3}, QUESTIONS[7]], ids=["near", "profit"]
)
def test_the_weights_achieve_their_time_against_a_general_optimiser(family, question):
    """Far-apart means, where the exponential divergence is not convex."""
    means, rng = np.array([0.9, 0.02, 0.05, 0.7]), np.random.default_rng(0)
    found = bounds({"family": family, "means": means.tolist()}, question=question).iloc[0]
    if question["name"] == "largest_profit":
        regions = [lambda x: x[2] - x[3] - x[0] + x[1]]
    else:
        regions = [
            lambda x, a=a, b=b: x[b] - x[a] - 0.3 for a in (0, 3) for b in range(4) if a != b
        ]
        regions += [lambda x, a=a: x[a] + 0.3 - x for a in (1, 2)]
    costs = []
    for region in regions:
        for start in rng.uniform(0.01, 0.99, (8, 4)):
            fit = optimize.minimize(
                lambda x: found.weights @ DIVERGENCES[family](means, x),
                start,
                bounds=[(1e-6, 1 - 1e-6 if family == "bernoulli" else 9)] * 4,
                constraints={"type": "ineq", "fun": region},
                tol=1e-13,
            )
            costs += [fit.fun] * bool(np.min(region(fit.x)) > -1e-8)
    assert found.gap <= 1e-4 and min(costs) * found.characteristic_time == pytest.approx(
        1, rel=1e-4
    )


def test_a_boundary_takes_forever_and_certain_arms_do_not():
    tied = bounds(FOUR | {"means": [0.4, 0.6, 0.6, 0.1]}).iloc[0]
    assert tied.characteristic_time == np.inf and tied.weights is None
    certain = bounds(FOUR | {"means": [0, 1, 0, 0]}).iloc[0]
    assert certain.gap <= 1e-4 and 0 < certain.characteristic_time < 2 / np.log(2)


def test_the_nonparametric_time_against_a_grid():
    laws = np.array(STARS["probabilities"][:2])
    found = bounds(STARS | {"probabilities": laws.tolist()}).iloc[0]
    cuts, share = np.linspace(0.35, 0.6, 2001), np.linspace(0, 1, 2001)[:, None]
    down, up = (k_inf(np.array(STARS["support"])[:, None], law[:, None], cuts) for law in laws)
    value = (share * down + (1 - share) * up).min(axis=1).max()
    assert found.characteristic_time == pytest.approx(1 / value, rel=1e-4)


def test_a_poisson_mean_of_zero_is_the_limit_of_small_ones():
    zero, small = (
        bounds({"family": "poisson", "means": [3, mean, 1, 0.5]}, question=QUESTIONS[7]).iloc[0]
        for mean in (0, 1e-7)
    )
    assert zero.gap <= 1e-4 and zero.characteristic_time == pytest.approx(
        small.characteristic_time, rel=2e-3
    )
