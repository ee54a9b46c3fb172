"""Hard instances at the edges of float32, and changes to them that should change no error rate.

An instance has two contenders about one standard error apart, and perhaps a hopeless third arm.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxbandits import InputError
from jaxbandits.launch.chunks import make_groups
from jaxbandits.launch.workers import simulate
from jaxbandits.store.layout import Segment
from jaxbandits.suite.load import load_suite

# The rule on resolution lets rounding move an error rate by about this much.
SLACK = 0.005
STANDARD_ERRORS = 4.5


class Arms(NamedTuple):
    """For `beta`, `noise` is the sum of the shapes. `ends` is the range of a bounded law."""

    family: str
    means: np.ndarray
    noise: np.ndarray
    ends: tuple[float, float] = (0.0, 1.0)

    def table(self, setting):
        family, means, noise, (low, high) = self
        table = {"name": "arms", "family": family}
        if family == "beta":
            return table | {"a": means * noise, "b": (1 - means) * noise, "range": [low, high]}
        if family == "finite":
            law = {"support": [low, high], "probabilities": np.stack([1 - means, means], axis=1)}
            return table | law | {"range": [low, high]}
        table |= {"sigma": noise} if family == "gaussian" else {}
        if setting != "rested":
            return table | {"means": means}
        losses = -means if family == "gaussian" else 1 - means
        return table | {"alpha": [0.0] * len(means), "beta": losses, "rho": 0.5}


def hard_arms(rng, family, pulls, hopeless):
    def anywhere(least, most):
        return 10 ** rng.uniform(np.log10(least), np.log10(most))

    noise = np.ones(3)
    if family == "gaussian":
        noise = anywhere(1e-3, 1e3) * np.array([1, anywhere(1, 1e6), 1])
        if hopeless:
            noise = rng.permutation(noise)
        level, deviation = 0.0, np.sqrt(np.mean(noise[:2] ** 2))
    elif family == "poisson":
        deviation = np.sqrt(level := anywhere(1, 9e6))
    elif family == "exponential":
        deviation = level = anywhere(1e-6, 1e6)
    else:
        level = anywhere(min(30 / pulls, 0.2), 0.4)
        noise *= anywhere(10 / level, 1e8) if family == "beta" and level > 1e-7 else 0
        deviation = np.sqrt(level * (1 - level) / (noise[0] + 1))
    gap = rng.uniform(0.7, 1.5) * 2 * deviation / np.sqrt(pulls)
    far = level - anywhere(30, 3000) * gap
    means = np.array([level, level + gap, far if family == "gaussian" else max(far, level / 2)])
    return Arms(family, means[: 2 + hopeless], noise[: 2 + hopeless])


def changes(rng, arms):
    """Only two arms can be mirrored: the best then becomes the worst, and the gap stays."""
    family, means, noise, _ = arms
    scale, shift = 10 ** rng.uniform(-9, 9), rng.choice([-1, 1]) * 10 ** rng.uniform(0, 12)
    changed = {"reordered": arms._replace(means=np.roll(means, 1), noise=np.roll(noise, 1))}
    if family == "gaussian":
        changed["shifted"] = arms._replace(means=means + shift * noise.min())
        changed["scaled"] = arms._replace(means=means * scale, noise=noise * scale)
    elif family == "exponential":
        changed["scaled"] = arms._replace(means=means * scale)
    elif family in ("beta", "finite"):
        changed["shifted"] = arms._replace(ends=(shift, shift + 1))
        changed["scaled"] = arms._replace(ends=(0.0, scale))
    if len(means) == 2 and family not in ("poisson", "exponential"):
        changed["mirrored"] = arms._replace(means=(family != "gaussian") - means)
    return changed


def errors(setting, problem, policy, table, runs, draft=False):
    """Each run's error, or for regret its share of pulls of worse arms. None if it is refused."""
    tables = {"problem": problem, "instances": [table], "policies": [policy]}
    try:
        suite = load_suite({"setting": setting, "runs": runs, **tables})
    except InputError as error:
        if not any(
            word in str(error) for word in ("float32", "float64", "should be", "should lie")
        ):
            raise
        return None
    groups = make_groups(suite, [Segment(suite.jobs[0].id, 0, runs)], draft)
    rows = pa.concat_tables(finished.results for finished in simulate(suite, groups))
    if setting == "regret":
        pulls = np.array(rows["pulls"].to_pylist())
        return 1 - pulls[:, suite.cases[0].laws.means.argmax()] / problem["horizon"]
    return np.array(rows["error"]) if setting == "fixed_budget" else 1.0 - np.array(rows["correct"])


def problem_of(setting, pulls):
    return {
        "batched": {"epochs": 4, "batch": pulls // 4},
        "fixed_budget": {"budget": pulls},
        "fixed_confidence": {"delta": 0.1, "max_pulls": pulls},
        "cost_aware": {"population": 10 * pulls, "cost": 1e90, "max_pulls": pulls},
    }.get(setting, {"horizon": pulls})


def compare(rng, setting, pulls, policy, arms, runs):
    """Each accepted change's effect on the error rate, and how large luck could make it."""
    problem = problem_of(setting, pulls)
    found, plain = {}, errors(setting, problem, policy, arms.table(setting), runs)
    for name, changed in changes(rng, arms).items() if plain is not None else ():
        if (other := errors(setting, problem, policy, changed.table(setting), runs)) is not None:
            allowed = SLACK + STANDARD_ERRORS * np.std(other - plain) / np.sqrt(runs)
            found[name] = other.mean() - plain.mean(), allowed
    return found
