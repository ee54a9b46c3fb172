"""Checks the fixed-confidence setting against its targets.

    python tools/check_confidence.py [thresholds] [table] [optimality] [errors] [gaps]

All five take about a quarter of an hour on two cores.
"""

import math
import sys
import tempfile
import tomllib

import numpy as np

import jaxbandits
from jaxbandits.suite.shipped import shipped_suites

TALK = tomllib.loads(shipped_suites()["questions"].read_text())
QUESTIONS = TALK["problem"]["sweep"]["question"]
FAMILIES = ("gaussian", "bernoulli", "poisson", "exponential")


def suite(problem, instances, policies=("uniform",), runs=1):
    tables = {"instances": instances, "policies": [{"name": name} for name in policies]}
    return {"setting": "fixed_confidence", "runs": runs, "problem": problem, **tables}


def run(suite):
    with tempfile.TemporaryDirectory() as out:
        results = jaxbandits.run(suite, out, progress=False)
        return results.runs, results.bounds


def thresholds():
    cases = [
        ("bernoulli", [0.3, 0.21, 0.2, 0.19, 0.18], 0.1, "heuristic", 2.5),
        ("gaussian", [1.0, 0.85, 0.8, 0.7, 0.65], 0.01, "heuristic", 1.8),
        ("gaussian", [1, 2, 3, 4, 5], 0.01, "kaufmann_koolen", 1),
    ]
    for family, means, delta, rival, most in cases:
        problem = {
            "delta": delta,
            "sweep": {"threshold": ["valid", "heuristic", "kaufmann_koolen"]},
        }
        rows, _ = run(suite(problem, [{"family": family, "means": means}], ["eb_tci"], 10_000))
        times = rows.groupby("threshold")["stopping_time"].mean()
        yield f"{family} {means}: {times.round().to_dict()}", times["valid"] <= most * times[rival]


def table():
    published = {
        "best_challenger": (3968, 1370),
        "track_and_stop": (4052, 1406),
        "kl_lucb": (8437, 2716),
    }
    times = run("best-arm")[0].groupby(["policy", "instance"])["stopping_time"]
    for policy, values in published.items():
        for instance, value in zip(("four arms", "five arms"), values, strict=True):
            own = times.get_group((policy, instance))
            # The table has as many runs, and so as large an error.
            margin = 0.1 * value if policy == "kl_lucb" else 3 * math.sqrt(2) * own.sem()
            yield (
                f"{policy}, {instance}: {own.mean():.0f} +- {own.sem():.0f}, published {value}",
                abs(own.mean() - value) <= margin,
            )


def optimality():
    most = {"track_and_stop": 1.25, "saddle_point": 1.5}
    for question in QUESTIONS:
        rows, bounds = run(
            suite({"delta": 1e-100, "question": question}, TALK["instances"], most, 32)
        )
        floor = bounds["characteristic_time"][0] * math.log(1e100)
        ratios = rows.groupby("policy")["stopping_time"].mean() / floor
        holds = rows["correct"].all() and all(ratios[name] <= most[name] for name in most)
        yield f"{question['name']}: {ratios.round(3).to_dict()}", holds


def errors():
    """Near-ties of every kind, and means at the edge, where a false stop is likeliest."""
    means = [
        [0.471, 0.472, 0.469, 0.468],
        [0.62, 0.471, 0.469, 0.321],
        [0.999, 0.998, 0.001, 0.002],
    ]
    for family in FAMILIES:
        instances = [{"name": str(row), "family": family, "means": row} for row in means]
        for question in QUESTIONS:
            problem = {"delta": 0.1, "question": question, "max_pulls": 1000}
            rows, _ = run(suite(problem, instances, ["track_and_stop"], 256))
            worst = (rows["stopped"] & ~rows["correct"]).groupby(rows["instance"]).mean().max()
            yield f"{family}, {question['name']}: errors {worst:.3f} at delta 0.1", worst < 0.1


def gaps():
    for arms, family in zip((50, 50, 13, 7), FAMILIES, strict=True):
        pairs = np.arange(arms // 2 * 2).reshape(-1, 2).tolist()
        groups = [part.tolist() for part in np.array_split(np.arange(arms), 3)]
        drawn = {"draw": "uniform", "low": 0.05, "high": 0.95, "arms": arms}
        for question in QUESTIONS:
            if "groups" in question:
                question = question | {
                    "groups": pairs if question["name"] == "largest_profit" else groups
                }
            instances = [{"family": family, "count": 3, "means": drawn}]
            gap = jaxbandits.bounds(suite({"delta": 0.1, "question": question}, instances))[
                "gap"
            ].max()
            yield f"{arms} {family} arms, {question['name']}: gap {gap:.1e}", gap <= 1e-4


if __name__ == "__main__":
    checks = {check.__name__: check for check in (thresholds, table, optimality, errors, gaps)}
    missed = False
    for name in sys.argv[1:] or checks:
        for finding, holds in checks[name]():
            print("ok    " if holds else "MISSED", finding, flush=True)
            missed |= not holds
    sys.exit(missed)
