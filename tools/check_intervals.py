"""Prints how often 95% intervals for a mean hold the truth, and in brackets how often Student's do.

python tools/check_intervals.py
"""

import tempfile

import numpy as np

import jaxbandits
from jaxbandits.analysis.intervals import mean_interval, skew_of

SAMPLES, RUNS, POOL = 4000, (10, 30, 100, 300, 1000), 100_000


def regrets(policy: str) -> np.ndarray:
    suite = {
        "setting": "regret",
        "runs": POOL,
        "problem": {"horizon": 1000},
        "instances": [{"family": "bernoulli", "means": [0.9, 0.5]}],
        "policies": [{"name": policy}],
    }
    with tempfile.TemporaryDirectory() as out:
        return jaxbandits.run(suite, out, progress=False).runs["regret"].to_numpy()


def coverage(pool: np.ndarray, runs: int, rng: np.random.Generator) -> str:
    values, truth = rng.choice(pool, (SAMPLES, runs)), pool.mean()
    mean, se = values.mean(axis=1), values.std(axis=1, ddof=1) / np.sqrt(runs)
    ours, students = (
        100 * ((low <= truth) & (truth <= high)).mean()
        for low, high in (
            mean_interval(mean, se, runs, skew_of(values - mean[:, None]), signed=False),
            mean_interval(mean, se, runs),
        )
    )
    return f"{ours:.0f} ({students:.0f})"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    pools = {
        "Normal": rng.normal(10, 2, POOL),
        "Log-normal, sigma = 1": rng.lognormal(0, 1, POOL),
        "Log-normal, sigma = 2": rng.lognormal(0, 2, POOL),
        "3% lose a hundredfold": rng.gamma(4, 1, POOL) * np.where(rng.random(POOL) < 0.03, 100, 1),
        "`thompson`'s regret": regrets("thompson"),
        "`greedy`'s regret": regrets("greedy"),
    }
    for name, pool in pools.items():
        print(f"| {name} | {' | '.join(coverage(pool, runs, rng) for runs in RUNS)} |")
