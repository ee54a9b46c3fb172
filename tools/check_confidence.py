"""Checks the fixed-confidence setting against its targets.

    python tools/check_confidence.py [thresholds] [table] [optimality] [errors] [gaps] [edges]
        [statistic]

All of them take about half an hour on two cores.
"""

import itertools
import math
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np

import jaxbandits
from jaxbandits.suite.shipped import shipped_suites

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from confidence_edges import edge_cases, statistics
from plain_confidence import Plain

TALK = tomllib.loads(shipped_suites()["questions"].read_text())
QUESTIONS = TALK["problem"]["sweep"]["question"] + [{"name": "epsilon_best", "epsilon": 0.05}]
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


def edges():
    """Bounds at the ends of each family's range, against brute force."""
    for family, question in itertools.product(FAMILIES, QUESTIONS):
        for own, instances in edge_cases(family, question):
            rows = jaxbandits.bounds(suite({"delta": 0.1, "question": own}, instances))
            for instance, row in zip(instances, rows.itertuples(), strict=True):
                time, plain = row.characteristic_time, Plain(instance, own)
                if row.weights is None:
                    tied = plain.statistic(np.ones(len(plain.means))) < 1e-25
                    yield f"{own}, {instance}: a tie", tied
                    continue
                least, most = plain.time(row.weights)
                holds = least <= time * (1 + 1e-6) and most >= time * (1 - row.gap - 1e-6)
                found = f"{time:.6g}, gap {row.gap:.0e}; brute force {least:.6g} to {most:.6g}"
                yield f"{own}, {instance}: {found}", holds and row.certified


def statistic():
    """The float32 statistic on the same instances, under counts up to a million times apart."""
    rng = np.random.default_rng(0)
    for family, question in itertools.product(FAMILIES, QUESTIONS):
        for own, instances in edge_cases(family, question):
            for instance in instances:
                counts = np.round(10 ** rng.uniform(0, [1] * 4 + [3] * 6 + [6] * 6, (4, 16)))
                found, exact = statistics(instance, own, counts)
                # It is compared with thresholds of 1 or more.
                errors = (found - exact) / np.maximum(exact, 1)
                below, above = -errors[counts.max(0) <= 1e3 * counts.min(0)].min(), errors.max()
                found = f"up to {above:.1e} too high, and {below:.1e} too low within 1,000 times"
                yield f"{own}, {instance}: {found}", above < 0.005 and below < 0.02


if __name__ == "__main__":
    every = (thresholds, table, optimality, errors, gaps, edges, statistic)
    checks = {check.__name__: check for check in every}
    missed = False
    for name in sys.argv[1:] or checks:
        for finding, holds in checks[name]():
            print("ok    " if holds else "MISSED", finding, flush=True)
            missed |= not holds
    sys.exit(missed)
