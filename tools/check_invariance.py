"""Checks that mirroring, shifting, scaling or reordering the arms changes no error rate.

python tools/check_invariance.py [INSTANCES [SETTING ...]]

For each case below it draws hard instances at the edges of float32, 20 by default, and prints how
many changes were accepted, and the largest effect as a part of what luck and rounding allow.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from invariance import compare, hard_arms

RUNS = 10_000
TWO = ("gaussian", "bernoulli")
ALL = (*TWO, "poisson", "exponential", "finite", "beta")
# Setting, policies, the pulls or units of a run, and families. Each policy treats two arms alike
# when they are mirrored, which optimistic ones do not.
CASES = [
    ("batched", ("uniform", "equal_shares", "thompson", "rho"), (4000, 4 * 10**9), TWO),
    ("fixed_budget", ("uniform", "successive_rejects"), (10**4, 2 * 10**9), ALL[:-1]),
    ("fixed_budget", ("uniform", "eb_tci"), (600,), ALL),
    ("regret", ("explore_then_commit",), (6000,), ALL),
    ("fixed_confidence", ("uniform", "eb_tci"), (300,), ALL),
    ("cost_aware", ("uniform",), (300,), TWO),
    ("rested", ("uniform", "rest_sure"), (600,), TWO),
]


def check(setting, policy, sizes, family, instances) -> bool:
    rng, compared, worst = np.random.default_rng(0), 0, 0.0
    for index in range(instances):
        pulls = int(rng.choice(sizes))
        arms = hard_arms(rng, family, pulls, hopeless=index % 2)
        found = compare(rng, setting, pulls, {"name": policy}, arms, RUNS)
        for change, (effect, allowed) in found.items():
            compared, worst = compared + 1, max(worst, abs(effect) / allowed)
            if abs(effect) > allowed:
                print(f"  {change}: {effect:+.3f} at {pulls:,} pulls on {arms}")
    print(setting, policy, family, f"{compared} changes", f"{worst:.2f}", sep="\t", flush=True)
    return worst <= 1


if __name__ == "__main__":
    count, settings = int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2:]
    passed = [
        check(setting, policy, sizes, family, count)
        for setting, policies, sizes, families in CASES
        if setting in (settings or [setting])
        for policy in policies
        for family in families
    ]
    sys.exit(not all(passed))
