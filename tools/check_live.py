"""Measures `plan` on whole simulated tests, against the project's targets.

    python tools/check_live.py [CHECK ...]

Takes about ten minutes for all the checks, and prints the figures of docs/live-tests.md. Most
of them run `plan`'s rule on thousands of tests at once. `public` and `alarms` go through
`plan` itself. `cold_start` is a timing, and wants a quiet machine.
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
from jaxbandits.live import chances
from jaxbandits.live.design import load_design
from jaxbandits.live.effects import arm_means, fit_effects
from jaxbandits.live.lifts import gather_evidence, lift_risk
from jaxbandits.live.simulation import simulate
from jaxbandits.live.tallies import Tallies, ratio

RATE, RUNS = 0.03, 4000
WINNER, HARMFUL = [1, 1, 1, 1.125, 1], [1, 1, 1, 1.25, 0.5]
LEVELS = np.array([1.0, 1.5, 0.7, 1.2, 0.6, 1.4])
# Arms, epochs and batch. In small batches no one epoch tells the advice from equal shares.
FOLLOWED = [(5, 6, 40_000), (3, 4, 10**6), (12, 3, 5000), (3, 6, 600), (4, 12, 300)]
CANARY = [400] + [40_000] * 5
# Arms, epochs, batch, rate, and a lone winner's lift that is about as hard to prove.
SHAPES = [
    (2, 6, 40_000, 0.03, 0.07),
    (3, 14, 2000, 0.2, 0.11),
    (10, 4, 100_000, 0.01, 0.26),
    (4, 28, 500, 0.5, 0.085),
    (5, 2, 3000, 0.02, 0.95),
]


def design(arms: int = 5, epochs: int = 6, batch: object = 40_000, **problem: object) -> dict:
    names = ["control", *(f"arm {arm}" for arm in range(1, arms))]
    return {"arms": names, "problem": {"epochs": epochs, "batch": batch} | problem}


def conversions(rates: np.ndarray, levels: np.ndarray | None = None):
    """`rates` are by arm, and perhaps by run."""
    rng, rates = np.random.default_rng(0), np.reshape(rates, (len(rates), 1, -1))

    def draw(epoch: int, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level = 1 if levels is None else levels[epoch % len(levels)]
        rate = ratio(rng.binomial(units, level * rates), units)
        return rate, rate * (1 - rate)

    return draw


def revenue(factors: list[float], buying: float = RATE, sigma: float = 1.5):
    """Each arm's mean is its factor."""
    rng, scale = np.random.default_rng(0), np.reshape(factors, (-1, 1, 1)) / buying

    def draw(_: int, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        buyers = rng.binomial(units, buying).ravel()
        sales = rng.lognormal(-(sigma**2) / 2, sigma, buyers.sum())
        cell = np.repeat(np.arange(len(buyers)), buyers)
        total, squares = (
            scale**power * np.bincount(cell, sales**power, len(buyers)).reshape(units.shape)
            for power in (1, 2)
        )
        return ratio(total, units), ratio(squares - ratio(total**2, units), units - 1)

    return draw


def measure(table: dict, outcomes, means: np.ndarray, runs: int = RUNS) -> dict[str, float]:
    loaded, means = load_design(table), np.asarray(means, float)
    proven, any_winner, ahead, missed = np.zeros((4, runs), bool)
    for tallies, advice in simulate(loaded, outcomes, runs):  # noqa: B007
        findings, evidence = advice.findings, advice.evidence
        proven |= findings.settled & findings.decision[means.argmax(), 0]
        any_winner |= findings.settled
        _, low, high = (
            x[-1, 1:, 0] for x in evidence.interval(evidence.against(0), lift_risk(loaded))
        )
        lifts = (means[1:] - means[0])[:, None]
        missed |= ((low > lifts) | (high < lifts)).any(axis=0)
        ahead |= (low > 0).any(axis=0)
    lost = ((means.max() - means) @ tallies.units[:, :, 0].sum(axis=0)).mean()
    found = {"proven": proven, "winner": any_winner, "ahead": ahead, "held": ~missed}
    return {name: flags.mean() for name, flags in found.items()} | {"lost": lost}


def on_rates(table: dict, factors: list[float], rate: float = RATE, **options) -> dict[str, float]:
    rates = rate * np.array(factors)
    return measure(table, conversions(rates, options.pop("levels", None)), rates, **options)


def proof() -> dict[str, bool]:
    lone, harmful = (on_rates(design(), factors) for factors in (WINNER, HARMFUL))
    canary, five = (on_rates(one, WINNER) for one in (design(batch=CANARY), design(epochs=5)))
    print(f"A lone +12.5% is proven in {lone['proven']:.1%}; intervals held in {lone['held']:.1%}")
    print(
        f"In five weeks, {five['proven']:.1%}; after a 1% week before them, {canary['proven']:.1%}"
    )
    print(f"+25% and -50%: {harmful['lost']:.0f} lost; intervals held in {harmful['held']:.1%}")
    return {
        "a lone winner is proven in 65%": lone["proven"] >= 0.65,
        "a 1% first week costs almost nothing": canary["proven"] >= five["proven"] - 0.03,
        "at most 900 conversions are lost": harmful["lost"] <= 900,
        "intervals hold with effects": min(lone["held"], harmful["held"]) >= 0.95,
    }


def no_effect() -> dict[str, bool]:
    claims, flat = {}, [1] * 5
    for name, found in {
        "steady": on_rates(design(), flat, runs=10_000),
        "moving level": on_rates(design(), flat, levels=LEVELS, runs=10_000),
        "30 extra epochs": on_rates(design() | {"extra_epochs": 30}, flat),
        "revenue": measure(design(), revenue(flat), flat, 2000),
        "sparse revenue": measure(design(4, 6, 2000), revenue(flat[:4], 0.02), flat[:4]),
    }.items():
        print(
            f"A/A, {name}: a winner in {found['winner']:.1%}, an arm beats the control in "
            f"{found['ahead']:.1%}, intervals held in {found['held']:.1%}"
        )
        claims[f"A/A, {name}"] = found["winner"] <= 0.05 and found["held"] >= 0.95
    return claims


def shapes() -> dict[str, bool]:
    claims = {}
    for arms, epochs, batch, rate, lift in SHAPES:
        table, name = design(arms, epochs, batch), f"{arms} arms at {rate}, {epochs} x {batch}"
        flat = on_rates(table, [1] * arms, rate, levels=LEVELS, runs=10_000)
        lone = on_rates(table, [1] * (arms - 1) + [1 + lift], rate)
        print(
            f"{name}: A/A winner {flat['winner']:.1%}, held {flat['held']:.1%}; "
            f"{lift:+.1%} proven {lone['proven']:.1%}, held {lone['held']:.1%}"
        )
        claims[name] = flat["winner"] <= 0.05 and flat["held"] >= 0.95
    return claims


def with_solver(runs: int = 300) -> dict[str, bool]:
    prior = {"sigma": 0.17, "prior": {"mean": RATE, "sd": 0.003}}
    budget = {"constraints": [{"kind": "budget", "costs": [0, 1, 1, 1, 1], "total": 200_000}]}
    claims = {}
    for name, problem in (("a prior", prior), ("a budget", budget)):
        lone, harmful = (on_rates(design(**problem), one, runs=runs) for one in (WINNER, HARMFUL))
        print(
            f"With {name}: proven in {lone['proven']:.0%}; {harmful['lost']:.0f} conversions lost"
        )
        claims[f"with {name}, at most 900 conversions are lost"] = harmful["lost"] <= 900
    return claims


def width() -> dict[str, bool]:
    def last(batches: list[int]) -> float:
        units = np.repeat(batches, 5).reshape(-1, 5, 1, 1) / 5
        tallies = Tallies(units, units, 0 * units + RATE, 0 * units + RATE * (1 - RATE))
        loaded = load_design(design(epochs=len(batches), batch=batches))
        evidence = gather_evidence(loaded, tallies)
        return evidence.interval(evidence.against(0), lift_risk(loaded)).high[-1, 1, 0, 0]

    six, seven = last([40_000] * 6), last([400] + [40_000] * 6)
    print(f"At equal shares the last interval is +-{six:.5f}, and after a 1% week +-{seven:.5f}")
    return {"the last interval is at most 0.0032": max(six, seven) <= 0.0032}


def each_run(table: dict, outcomes, runs: int):
    """The evidence of each test at its end."""
    loaded = load_design(table)
    *_, (tallies, _) = simulate(loaded, outcomes, runs)
    for run in range(runs):
        yield loaded, gather_evidence(loaded, tallies.run(run))


def revenue_means(runs: int = 2000) -> dict[str, bool]:
    claims = {}
    for factors in ([1] * 5, WINNER, HARMFUL):
        errors, covered, plain = [], [], []
        for loaded, evidence in each_run(design(), revenue(factors), runs):
            mean, variance = arm_means(loaded, evidence)
            errors.append(mean / factors - 1)
            covered.append(np.abs(mean - factors) <= 1.96 * np.sqrt(variance))
            _, units, means, spread = (one[:, :, 0, 0] for one in evidence.tallies.tables)
            pooled = np.average(means, 0, units)
            error = np.sqrt((units * spread).sum(axis=0)) / units.sum(axis=0)
            plain.append(np.abs(pooled - factors) <= 1.96 * error)
        bias = np.mean(errors, axis=0)
        print(
            f"Revenue, {factors}: the means' bias is {np.round(100 * bias, 1)}%, and their "
            f"intervals cover in {np.mean(covered):.1%}; a plain z interval in {np.mean(plain):.1%}"
        )
        # An arm is dropped after bad luck more often than after good, which no weights can undo.
        kept = np.array(factors) > 0.9
        claims[f"revenue means are unbiased, {factors}"] = np.abs(bias[kept]).max() <= 0.01
        claims[f"their intervals cover, {factors}"] = np.mean(covered) >= np.mean(plain)
    return claims


def calibration(runs: int = 3000) -> dict[str, bool]:
    rng, claims = np.random.default_rng(1), {}
    even, logarithmic = rng.uniform(0.01, 0.1, runs), 10 ** rng.uniform(-2, -1, runs)
    for name, effects in {
        "spreads even from 1% to 10%": even * rng.normal(size=(5, runs)),
        "spreads even in the logarithm": logarithmic * rng.normal(size=(5, runs)),
        "a lone winner": even * (np.arange(5)[:, None] == rng.integers(0, 5, runs)),
    }.items():
        said = []
        for loaded, evidence in each_run(design(), conversions(RATE * (1 + effects)), runs):
            usual = chances.usual_spread(loaded, evidence)
            draws = chances.posterior_draws(fit_effects(loaded, evidence), usual)
            said += chances.probability_best(draws, loaded.retired).tolist()
        table = pd.DataFrame({"said": said, "right": (effects == effects.max(axis=0)).T.ravel()})
        bins = table.groupby(np.minimum(5 * table["said"] // 1, 4)).mean()
        print(f"{name}, said/right:", *(f"{a:.2f}/{b:.2f}" for a, b in bins.to_numpy()))
        excess = bins["said"] - bins["right"]
        # No one prior fits both kinds of truth. With four equal arms it is too modest.
        if name == "a lone winner":
            claims["never too sure of a lone winner"] = excess.max() <= 0.05
        else:
            claims[f"calibrated to 0.05, with {name}"] = excess.abs().max() <= 0.05
    return claims


def through_plan(table: dict, rates: np.ndarray, rng: np.random.Generator, split) -> list:
    """One test's plans after each epoch. `split` turns the advised units into those that ran."""
    rows, plans = [], [jaxbandits.plan(table)]
    for epoch in range(1, table["problem"]["epochs"] + 1):
        count = split(plans[-1].arms["units"].to_numpy())
        batch = {"count": count, "conversions": rng.binomial(count, rates)}
        rows.append(pd.DataFrame({"epoch": epoch, "arm": table["arms"]} | batch))
        plans.append(jaxbandits.plan(table, pd.concat(rows)))
    return plans[1:]


def public(tests: int = 200) -> dict[str, bool]:
    rng, rates = np.random.default_rng(0), RATE * np.array(WINNER)
    each = [through_plan(design(), rates, rng, lambda units: units) for _ in range(tests)]
    proven = np.mean(
        [any(one.can_stop and one.decision == "arm 3" for one in plans) for plans in each]
    )
    print(f"Through plan itself, a lone +12.5% winner is proven in {proven:.1%} of {tests} tests")
    return {"through plan, a lone winner is proven in 65%": proven >= 0.65}


def alarms(tests: int = 300) -> dict[str, bool]:
    """People who follow the advice in whole percent, on traffic that varies."""
    rng, alarmed = np.random.default_rng(0), 0

    def split(units: np.ndarray) -> np.ndarray:
        percent = np.round(100 * units / units.sum())
        return rng.multinomial(int(units.sum() * rng.uniform(0.7, 1.3)), percent / percent.sum())

    for test in range(tests):
        arms, epochs, batch = FOLLOWED[test % len(FOLLOWED)]
        rates = RATE * rng.normal(1, 0.1, arms)
        try:
            alarmed += not all(
                one.trusted for one in through_plan(design(arms, epochs, batch), rates, rng, split)
            )
        except jaxbandits.InputError:
            alarmed += 1
    print(f"Of {tests} tests that followed the advice in whole percent, {alarmed} were alarmed")
    return {"under 1% false alarms": alarmed < 0.01 * tests}


def cold_start(arms: int = 50, epochs: int = 20) -> dict[str, bool]:
    rng, names, claims = np.random.default_rng(0), [f"arm {arm}" for arm in range(arms)], {}
    index = pd.MultiIndex.from_product([range(1, epochs // 2 + 1), names], names=["epoch", "arm"])
    data = pd.DataFrame({"count": 2000, "mean": rng.normal(5, 0.03, len(index))}, index)
    budget = f', {{ kind = "budget", costs = {rng.integers(0, 5, arms).tolist()}, total = 3.5e6 }}'
    for name, more in (("coverage", ""), ("coverage and a budget", budget)):
        with tempfile.TemporaryDirectory() as folder:
            data.assign(variance=1.0).to_csv(Path(folder, "data.csv"))
            Path(folder, "design.toml").write_text(
                f"arms = {names}\n[problem]\nepochs = {epochs}\nbatch = 100_000\n"
                f'constraints = [{{ kind = "coverage", min_share = 0.002 }}{more}]'
            )
            words = [
                sys.executable,
                "-m",
                "jaxbandits",
                "plan",
                "design.toml",
                "--data",
                "data.csv",
            ]
            began, used = time.perf_counter(), sum(os.times()[2:4])
            no_cache = os.environ | {"XDG_CACHE_HOME": folder}
            subprocess.run(words, cwd=folder, env=no_cache, check=True, capture_output=True)
            seconds, used = time.perf_counter() - began, sum(os.times()[2:4]) - used
        print(f"{name}: {seconds:.1f} s cold, {used:.1f} s of CPU time")
        claims[f"plan answers in 20 s, with {name}"] = seconds <= 20
    return claims


CHECKS = {
    check.__name__: check
    for group in (
        (proof, no_effect, shapes, with_solver, width),
        (revenue_means, calibration, public, alarms, cold_start),
    )
    for check in group
}

if __name__ == "__main__":
    checks = {k: v for name in sys.argv[1:] or CHECKS for k, v in CHECKS[name]().items()}
    for claim, holds in checks.items():
        print("ok    " if holds else "MISSED", claim)
    sys.exit(not all(checks.values()))
