"""Suite files with a few values spoiled at random. Each must run cleanly, or be refused."""

import copy
import math
import random

import numpy as np
import pandas as pd
import tomli_w

from jaxbandits.settings import SETTINGS
from jaxbandits.suite.plugins import parameters

# Whole numbers are small or past every limit, so that what is accepted runs quickly.
VALUES = [
    0, 1, 2, 3, 7, -1, 2**62, 0.0, 1.0, 0.5, 0.999999999, -0.5, 1e-300, 1e-30, 1e-9, 1e9, 1e30,
    1e99, 1e300, math.inf, math.nan, True, "", "x", "gaussian", "a:b", "Größe", [], [0],
    [1, 1], [0.0, 1.0], ["a", "b", "c"], [[0.1, 0.2]], [[]], {}, {"name": "x"},
    {"draw": "uniform", "arms": 3},
]  # fmt: skip
KEYS = ["sigma", "range", "arms", "count", "name", "label", "sweep", "record", "seed", "source"]


def places(node):
    """Every container in a suite with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutant(setting, seed, policies=None):
    """A suite file's text."""
    rng, own = random.Random(f"{setting}{seed}"), SETTINGS[setting]
    name = rng.choice(policies or list(own.policies))
    instance = rng.choice(own.probe_instances[: 2 if policies else None])
    problem, policy = copy.deepcopy(own.probe_problem), {"name": name}
    instance = copy.deepcopy(instance)
    suite = {"runs": 4, "problem": problem, "instances": [instance], "policies": [policy]}
    for _ in range(rng.choice([1, 1, 2])):
        extra = [(problem, key) for key in own.problem_type.model_fields]
        extra += [(policy, key) for key in parameters(own.policies[name])]
        extra += [(rng.choice([suite, problem, instance, policy]), rng.choice(KEYS))]
        node, key = rng.choice([*places(suite), *extra])
        value, action = copy.deepcopy(rng.choice(VALUES)), rng.random()
        if rng.random() < 0.6:
            # An extreme number where a number belongs is the likeliest to slip through.
            numbers = [place for place in places(suite) if type(place[0][place[1]]) in (int, float)]
            node, key = rng.choice(
                numbers + [place for place in extra if place[0] is policy] or extra
            )
            whole = type(node.get(key) if isinstance(node, dict) else 0.0) is int
            value = rng.choice([one for one in VALUES if type(one) is (int if whole else float)])
        if action < 0.1 and (isinstance(node, list) or key in node):
            del node[key]
        elif action < 0.2 and isinstance(node, dict) and key in node:
            node["sweep"] = {key: [node.pop(key), value]}
        else:
            node[key] = value
    return tomli_w.dumps({"setting": setting} | suite)


def fault(status, errors, out):
    """What is wrong with how a command ended, if anything."""
    if status == 2:
        return "wrote something" if out.exists() else "" if "error: " in errors else "no message"
    if status:
        return errors
    runs = pd.read_parquet(out / "runs").select_dtypes("number")
    results = runs.drop(columns=[name for name in runs if name not in _columns()])
    return "" if np.isfinite(results.to_numpy(float)).all() else "results that are not finite"


def _columns():
    return {name for setting in SETTINGS.values() for name in setting.columns}
