"""Measures the fixed-budget policies against published errors, and the rare estimator's precision.

python tools/check_budget.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbandits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import exact_errors

LARGE = [0.45] * 5 + [0.43] * 14 + [0.38] * 10
# The rivals of a mean of 0.5 and the budget, with the errors of uniform and successive rejects.
AUDIBERT = [
    ([0.4] * 19, 2000, 0.4358, 0.187),
    ([0.42] * 5 + [0.38] * 14, 2000, 0.4188, 0.1745),
    ([0.5 - 0.37**i for i in (2, 3, 4)], 2000, 0.2939, 0.2685),
    ([0.42, 0.4, 0.4, 0.35, 0.35], 600, 0.2166, 0.151),
    ([0.5 - 0.025 * i for i in range(2, 16)], 4000, 0.1500, 0.0336),
    ([0.48] + [0.37] * 18, 6000, 0.3129, 0.1906),
    (LARGE, 6000, 0.5235, 0.193),
    (LARGE, 12_000, 0.2936, 0.041),
]
WANG = {"sequential_halving": 0.1446, "successive_rejects": 0.0429, "cr_c": 0.0417, "cr_a": 0.0407}
RARE = [
    ("uniform", [0.4, 0.6], 1200),
    ("successive_rejects", [0.3, 0.7, 0.5], 1500),
    ("successive_rejects", [0.5, 0.5, 0.7], 1800),
    ("successive_rejects", [0.4] * 19 + [0.5], 60_000),
    ("sequential_halving", [0.3] * 8 + [0.6], 5500),
    ("sequential_halving", [0.4] * 63 + [0.5], 480_000),
]


def errors(policies: list[str], means: list[float], runs: int, **problem: object) -> np.ndarray:
    suite = {
        "setting": "fixed_budget",
        "runs": runs,
        "problem": problem,
        "instances": [{"family": "bernoulli", "means": means}],
        "policies": [{"name": name} for name in policies],
    }
    with tempfile.TemporaryDirectory() as out:
        return jaxbandits.run(suite, out, progress=False).runs["error"].to_numpy().reshape(-1, runs)


def exact(policy: str, means: list[float], budget: int) -> float:
    rows = [[1 - mean, mean] for mean in sorted(means, reverse=True)]
    if policy == "uniform":
        return exact_errors.uniform(rows, budget)
    if policy == "sequential_halving":
        return exact_errors.halving_with_equal_rivals(*rows[:2], len(rows), budget)
    return exact_errors.rejects_of_three(rows, budget) if len(rows) == 3 else np.nan


def show(title: str, rows: list[tuple[object, ...]], columns: str) -> None:
    table = pd.DataFrame(rows, columns=columns.split(", "))
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)


def main() -> None:
    rows = []
    for rivals, budget, *known in AUDIBERT:
        found = errors(["uniform", "successive_rejects"], [*rivals, 0.5], 250_000, budget=budget)
        rows.append((len(rivals) + 1, budget, found[0].mean(), known[0], found[1].mean(), known[1]))
    show("Audibert et al., 250,000 runs", rows, "arms, budget, uniform, exact, rejects, reference")
    found = errors(list(WANG), [0.45] * 9 + [0.5], 40_000, budget=8000).mean(axis=1)
    rows = list(zip(WANG, found, WANG.values(), strict=True))
    show("Wang et al., 40,000 runs", rows, "policy, error, published")
    rows = []
    for policy, means, budget in RARE:
        weights = errors([policy], means, 2_000_000, budget=budget, estimator="rare")[0]
        truth, blocks = exact(policy, means, budget), weights.reshape(200, -1)
        centre = weights.mean() if np.isnan(truth) else truth
        covered = (np.abs(blocks.mean(axis=1) - centre) < 1.96 * blocks.std(axis=1) / 100).mean()
        spread = weights.std() / centre / 100_000**0.5
        rows.append((policy, len(means), budget, weights.mean(), truth, spread, covered))
    show(
        "Rare errors, 2,000,000 runs",
        rows,
        "policy, arms, budget, estimate, exact, relative SE of 100k, coverage of 10k",
    )


if __name__ == "__main__":
    main()
