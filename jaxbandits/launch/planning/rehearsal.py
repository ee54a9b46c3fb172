"""A design as a suite, to see before launch whether adapting pays."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from jaxbandits.analysis.results import Results
from jaxbandits.errors import InputError
from jaxbandits.launch.planning.design import Design, DesignSource, load_design
from jaxbandits.launch.planning.noise import estimate_noise
from jaxbandits.launch.planning.observed import DataSource, read_observed
from jaxbandits.launch.run import run
from jaxbandits.settings.batched.feasibility import schedule
from jaxbandits.suite.mistakes import blaming

# Without a prior: the arms' spread, in standard errors of one arm's mean at equal shares.
_SPREADS = {"small effects": 1.0, "medium effects": 2.0, "large effects": 4.0}


def rehearse(
    design: DesignSource,
    data: DataSource = None,
    out: str | os.PathLike[str] | None = None,
    *,
    runs: int = 10_000,
    set_aside: bool = False,
    progress: bool = True,
) -> Results:
    """Simulates a design from its start, under `plan`'s planner and under simpler policies.

    The arms' means are drawn from its prior, or else at three sizes. `data`, such as a pilot's,
    gives the noise. `out` is `results/NAME-rehearsal` by default; the rest is as in `run`.
    """
    loaded = load_design(design)
    observed = read_observed(data, loaded, pilot=True)
    with blaming(loaded.source):
        sigma = np.sqrt(estimate_noise(observed, loaded).variance.mean(axis=0))
        rate = ((observed.units * observed.means).sum() + 0.5) / (observed.units.sum() + 1)
        if loaded.logistic and not loaded.problem.priors and not observed.units.any():
            raise InputError("problem.prior: a logistic rehearsal needs it, or data, for the rate")
    modelled = ("equal_shares", "ttts", "rho")
    suite = {
        "setting": "batched",
        "runs": runs,
        "record": ["total_regret"] * bool(getattr(loaded.problem.objective, "population", 0)),
        "problem": loaded.suite_problem(),
        "instances": _instances(loaded, sigma, rate),
        "policies": [{"name": "uniform"}]
        + [{"name": name, "time_effects": loaded.options.time_effects} for name in modelled],
    }
    out = Path("results", f"{Path(loaded.source).stem}-rehearsal") if out is None else out
    return run(suite, out, set_aside=set_aside, progress=progress)


def _instances(design: Design, sigma: np.ndarray, rate: float) -> list[dict[str, Any]]:
    problem, arms = design.problem, len(design.arms)
    if problem.segments:
        sigma = np.sqrt(sigma**2 @ problem.segment_shares)[:, None]
    if problem.priors:
        laws = {"prior": [problem.prior_table(key, arms) for key in ("mean", "sd")]}
    else:
        mean, scale = np.zeros_like(sigma), np.ones_like(sigma) * sigma.mean(axis=0)
        if design.logistic:
            mean, scale = mean + special.logit(rate), 1 / scale
        error = scale * np.sqrt(arms / schedule(problem, arms).batches.sum())
        laws = {name: [mean, spread * error] for name, spread in _SPREADS.items()}
    instances = []
    for name, (mean, sd) in laws.items():
        draws = [
            {"draw": "normal", "mean": centre.tolist(), "sd": width.tolist()}
            for centre, width in zip(mean.T, sd.T, strict=True)
        ]
        metrics = [{"means": d, "sigma": s.tolist()} for d, s in zip(draws, sigma.T, strict=True)]
        table: dict[str, Any]
        table = {"metrics": metrics} if metrics[1:] else {"family": "gaussian"} | metrics[0]
        if problem.segments:
            table = {"family": design.options.model, "coefficients": draws[0]}
            table |= {} if design.logistic else {"sigma": metrics[0]["sigma"]}
        instances.append({"name": name, "arms": design.arms} | table)
    return instances
