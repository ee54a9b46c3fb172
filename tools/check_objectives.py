"""Measures objectives, constraints and `plan` against the project's targets.

    python tools/check_objectives.py [CHECK ...]

Takes about ten minutes for all the checks. It prints the figures of docs/objectives.md and
docs/planning.md. `speed` and `cold_start` are timings, and want a quiet machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbandits
from jaxbandits.engine.episode import luck_of, root_key
from jaxbandits.engine.lanes import stack
from jaxbandits.suite.load import load_suite

PRIOR = {"mean": 0.0, "sd": 0.1}
COSTS = [0, 0, 1, 1, 2, 2, 3, 3]
COVERAGE = {"kind": "coverage", "arm": 0, "min_share": 0.1}
BUDGET = {"kind": "budget", "costs": COSTS, "total": 2000}
BASE = {"epochs": 5, "batch": [200, 200, 400, 400, 800], "prior": PRIOR}
TOP_THREE = BASE | {"objective": {"name": "top_k", "k": 3}}
DRAW = {"draw": "normal", "arms": 8} | PRIOR
OFFERS = {"name": "offers", "family": "gaussian", "means": DRAW}
STATIC, RHO = ({"name": name, "time_effects": "none"} for name in ("static", "rho"))
LIMITS = {
    "none": [],
    "coverage, budget": [COVERAGE, BUDGET],
    "quality, pacing": [{"kind": "quality", "tolerance": 0.15}, {"kind": "pacing", "total": 1500}],
}
SEGMENTS = [{"name": "new", "share": 0.7}, {"name": "loyal", "share": 0.3}]
AIMS = {
    "simple_regret": ({}, OFFERS),
    "cumulative_regret": ({"objective": "cumulative_regret"}, OFFERS),
    "mixed": ({"objective": {"name": "mixed", "population": 20_000}}, OFFERS),
    "top_k": (TOP_THREE, OFFERS),
    "guardrail": (
        {"objective": "guardrail", "metrics": ["a", "b"], "correlation": 0.5, "prior": [PRIOR] * 2},
        {"metrics": [{"means": DRAW}] * 2},
    ),
    "personalised": (
        {"objective": "personalised", "segments": SEGMENTS},
        {"family": "linear", "coefficients": DRAW},
    ),
}


def suite(problem: dict, instance: dict, policies: list, runs: int, *record: str) -> dict:
    tables = {"problem": problem, "instances": [instance], "policies": policies}
    return {"setting": "batched", "runs": runs, "record": list(record)} | tables


def simulate(table: dict) -> tuple[pd.DataFrame, dict]:
    with tempfile.TemporaryDirectory() as out:
        results = jaxbandits.run(table, out, progress=False)
        return results.runs, results.manifest


def gain(rows: pd.DataFrame, column: str) -> tuple[float, float]:
    """By what part RHO's regret is below the static plan's, and the standard error of that."""
    rho, static = (rows.loc[rows["policy"] == n, column].to_numpy() for n in ("rho", "static"))
    ratio = rho.mean() / static.mean()
    return 1 - ratio, (rho - ratio * static).std() / np.sqrt(len(rho)) / static.mean()


def offers() -> dict[str, bool]:
    problem = TOP_THREE | {"constraints": [COVERAGE, BUDGET]}
    less, error = gain(simulate(suite(problem, OFFERS, [STATIC, RHO], 200_000))[0], "simple_regret")
    print(f"Top three of eight offers: RHO is {less:.1%} +- {error:.1%} below static")
    return {"RHO is 13% below static": less >= 0.13}


def theorem(aims: tuple[str, ...] = tuple(AIMS)) -> dict[str, bool]:
    claims = {}
    for aim in aims:
        for name, constraints in LIMITS.items():
            problem = BASE | AIMS[aim][0] | {"constraints": constraints}
            record = ["total_regret"] * (aim == "mixed")
            rows, manifest = simulate(suite(problem, AIMS[aim][1], [STATIC, RHO], 10_000, *record))
            less, error = gain(rows, manifest["headline"])
            print(f"{aim:18} {name:18} {less:6.1%} +- {error:.1%}", flush=True)
            claims[f"RHO beats static: {aim}; {name}"] = less > 0
    return claims


def quality() -> dict[str, bool]:
    claims = {}
    for tolerance, probability in ((0.05, 0.95), (0.1, 0.8)):
        limit = {"kind": "quality", "tolerance": tolerance, "probability": probability}
        policies = [{"name": "uniform"}, {"name": "rho", "label": "rho, per_arm"}, STATIC, RHO]
        table = suite(BASE | {"constraints": [limit]}, OFFERS, policies, 40_000, "allocation")
        luck = luck_of(root_key(0, "offers")[:, None], np.arange(table["runs"]))
        laws = stack([load_suite(table).cases[0].laws], [table["runs"]])
        truth = laws.realise(luck.instance).means.T
        for variant, rows in simulate(table)[0].groupby("variant"):
            units = np.array([np.stack(one) for one in rows["allocation"]])
            lifts = (units * (truth - truth[:, :1])[:, None]).sum(axis=2) / BASE["batch"]
            held = (lifts >= -tolerance).all(axis=1).mean()
            print(f"quality at {probability}, {variant}: holds in {held:.1%} of runs")
            claims[f"quality at {probability}: {variant}"] = held >= probability
    return claims


def lifts(experiments: int = 400, epochs: int = 6) -> dict[str, bool]:
    """Conversion rates whose level and lifts move, with every batch allocated by `plan`."""
    design = {"arms": list("abcd"), "confidence": 0.9, "problem": {"epochs": epochs, "batch": 4000}}
    rng, covered, wrong = np.random.default_rng(0), 0, 0
    for _ in range(experiments):
        rates = rng.uniform(0.05, 0.2, (epochs, 1)) + rng.normal(0, 0.01, 4)
        rates = np.clip(rates + rng.normal(0, 0.005, (epochs, 4)), 0.001, 1)
        rows, found, inside, right = [], jaxbandits.plan(design), True, True
        for epoch in range(epochs):
            count = found.arms["units"].to_numpy()
            mean = rng.binomial(count, rates[epoch]) / count
            batch = {"count": count, "mean": mean, "variance": mean * (1 - mean)}
            rows.append(pd.DataFrame({"epoch": epoch + 1, "arm": design["arms"]} | batch))
            found, truth = jaxbandits.plan(design, pd.concat(rows)), rates[: epoch + 1].mean(axis=0)
            lift = truth - truth[0]
            inside &= ((found.arms["lift_low"] <= lift) & (lift <= found.arms["lift_high"])).all()
            right &= not found.can_stop or found.decision == design["arms"][truth.argmax()]
        covered, wrong = covered + inside, wrong + (not right)
    print(f"90% intervals held for all arms and looks in {covered} of {experiments} experiments")
    print(f"A wrong arm was declared at some look in {wrong}")
    return {"lift intervals cover": covered >= 0.9 * experiments}


def skewed(experiments: int = 400, epochs: int = 6) -> dict[str, bool]:
    """Identical arms with rare sales of very unequal size, and a budget that keeps three small."""
    budget = {"kind": "budget", "costs": [0, 1, 1, 1], "total": 6000}
    problem = {"epochs": epochs, "batch": 8000, "constraints": [budget]}
    design = {"arms": list("abcd"), "problem": problem}
    rng, first, missed, stopped = np.random.default_rng(0), jaxbandits.plan(design), 0, 0
    for _ in range(experiments):
        rows, found, outside, stop = [], first, False, False
        for epoch in range(1, epochs + 1):
            for arm, count in found.arms["units"].items():
                sales = (rng.random(count) < 0.02) * rng.lognormal(3, 1.2, count)
                rows.append((epoch, arm, count, sales.mean(), sales.var(ddof=1)))
            data = pd.DataFrame(rows, columns=["epoch", "arm", "count", "mean", "variance"])
            found = jaxbandits.plan(design, data)
            outside |= ((found.arms["lift_low"] > 0) | (found.arms["lift_high"] < 0)).any()
            stop |= found.can_stop
        missed, stopped = missed + outside, stopped + stop
    print(f"Skewed revenue: 95% intervals missed in {missed} of {experiments}; {stopped} stopped")
    return {"lift intervals cover skewed revenue": missed <= 0.05 * experiments}


def speed() -> dict[str, bool]:
    def seconds(problem: dict, policy: dict, runs: int) -> float:
        timing = simulate(suite(problem, OFFERS, [policy], runs))[1]["timings"][0]
        return timing["simulate_cpu_seconds"] / runs

    claims = {}
    for name, problem, policy, runs in (
        ("best arm", BASE, RHO, 100_000),
        ("top three", TOP_THREE, RHO, 100_000),
        ("best arm, per_arm", BASE, {"name": "rho"}, 30_000),
    ):
        free = seconds(problem, policy, runs)
        bound = seconds(problem | {"constraints": [COVERAGE, BUDGET]}, policy, runs)
        print(f"{name}: {free * 1e6:.0f} us a run, and {bound / free:.2f} times that constrained")
        claims[f"constraints cost at most 3 times: {name}"] = bound <= 3 * free
    return claims


def cold_start(arms: int = 50, epochs: int = 20) -> dict[str, bool]:
    rng, names = np.random.default_rng(0), [f"arm {arm}" for arm in range(arms)]
    index = pd.MultiIndex.from_product([range(1, epochs // 2 + 1), names], names=["epoch", "arm"])
    data = pd.DataFrame({"count": 2000, "mean": rng.normal(5, 0.03, len(index))}, index)
    costs = rng.integers(0, 5, arms).tolist()
    with tempfile.TemporaryDirectory() as folder:
        data.assign(variance=1.0).to_csv(Path(folder, "data.csv"))
        Path(folder, "design.toml").write_text(
            f"arms = {names}\n[problem]\nepochs = {epochs}\nbatch = 100_000\nconstraints = ["
            '{ kind = "coverage", min_share = 0.002 }, '
            f'{{ kind = "budget", costs = {costs}, total = 3_500_000 }}]'
        )
        words = [sys.executable, "-m", "jaxbandits", "plan", "design.toml", "--data", "data.csv"]
        began, no_cache = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": folder}
        subprocess.run(words, cwd=folder, env=no_cache, check=True, capture_output=True)
        seconds = time.perf_counter() - began
    print(f"plan, with {arms} arms and {epochs} epochs: {seconds:.1f} s from a cold start")
    return {"plan answers in 20 s": seconds <= 20}


CHECKS = {
    check.__name__: check for check in (offers, theorem, quality, lifts, skewed, speed, cold_start)
}

if __name__ == "__main__":
    checks = {k: v for name in sys.argv[1:] or CHECKS for k, v in CHECKS[name]().items()}
    for claim, holds in checks.items():
        print("ok    " if holds else "MISSED", claim)
    sys.exit(not all(checks.values()))
