"""Small suites, and ways to run them, that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

GAUSSIAN = {"name": "three", "family": "gaussian", "means": [0.0, 0.2, 0.1]}
UNIFORM = {"name": "uniform"}


def batched(policies=(UNIFORM,), instances=(GAUSSIAN,), runs=50, problem=None, **top):
    return {
        "setting": "batched",
        "runs": runs,
        "problem": problem or {"epochs": 4, "batch": 60},
        "instances": list(instances),
        "policies": list(policies),
        **top,
    }


def real_data(name):
    """The path of a public data file. Skips the test if it is not there."""
    path = Path(os.environ.get("JAXBANDITS_DATA", "")) / name
    if not path.is_file():
        pytest.skip(f"needs {name} in the folder that JAXBANDITS_DATA names")
    return path


def command(*arguments, **options):
    """Runs the command line in a process of its own."""
    words = [sys.executable, "-m", "jaxbandits", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.name != ".lock"}


def assert_mean(values, expected, slack=0.0):
    """The mean is within four standard errors, and `slack`, of what is expected."""
    error = values.std(ddof=1) / len(values) ** 0.5
    assert abs(values.mean() - expected) <= 4 * error + slack, (values.mean(), expected, error)


BERNOULLI = {"name": "three", "family": "bernoulli", "means": [0.3, 0.6, 0.45]}
STARS = {
    "name": "stars",
    "family": "finite",
    "support": [0, 0.5, 1],
    "probabilities": [[0.2, 0.4, 0.4], [0.5, 0.3, 0.2], [0, 1, 0]],
}
TRACE = {"record": ["trace"]}


def regret(policies=(UNIFORM,), instances=(BERNOULLI,), runs=50, horizon=100, **top):
    return batched(policies, instances, runs, {"horizon": horizon}, setting="regret", **top)


PAIRS = [[0, 1], [2, 3]]
QUESTIONS = [
    {"name": "best_arm"},
    {"name": "better_than_control", "control": 0},
    {"name": "above_threshold", "threshold": 0.47},
    {"name": "top_m", "m": 2},
    {"name": "near_optimal", "epsilon": 0.15},
    {"name": "winning_side", "groups": PAIRS},
    {"name": "robust_best", "groups": PAIRS},
    {"name": "largest_profit", "groups": PAIRS},
]
EPSILON_BEST = {"name": "epsilon_best", "epsilon": 0.15}
FOUR = {"name": "four", "family": "bernoulli", "means": [0.4, 0.6, 0.5, 0.25]}


def confidence(policies=(UNIFORM,), instances=(FOUR,), runs=50, **problem):
    return batched(policies, instances, runs, {"delta": 0.1} | problem, setting="fixed_confidence")


def budget(policies=(UNIFORM,), instances=(BERNOULLI,), runs=50, **problem):
    policies = [one if isinstance(one, dict) else {"name": one} for one in policies]
    problem = problem if "sweep" in problem else {"budget": 60} | problem
    return batched(policies, instances, runs, problem, setting="fixed_budget")


def coins(*means, name="coins"):
    return {"name": name, "family": "bernoulli", "means": list(means)}


LEARNERS = {
    "name": "learners",
    "family": "bernoulli",
    "alpha": [0.8, 0.3, 0.5, 0.2],
    "beta": [0.1, 0.2, 0.3, 0.5],
    "rho": 0.5,
}


def rested(policies=(UNIFORM,), instance=LEARNERS, runs=50, horizon=2000):
    policies = [one if isinstance(one, dict) else {"name": one} for one in policies]
    return batched(policies, [instance], runs, {"horizon": horizon}, setting="rested")
