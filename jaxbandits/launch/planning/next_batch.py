"""`plan`: from a design and the data so far to the next batch."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import special

from jaxbandits.engine.policy import is_built_in
from jaxbandits.errors import InputError
from jaxbandits.launch.planning.design import Design, DesignSource, blaming, load_design
from jaxbandits.launch.planning.lifts import Evidence, is_settled
from jaxbandits.launch.planning.live import Live, planner, prepare, think
from jaxbandits.launch.planning.noise import Noise, estimate_noise
from jaxbandits.launch.planning.observed import DataSource, Observed, read_observed
from jaxbandits.launch.planning.result import Plan
from jaxbandits.settings.batched.feasibility import unmet
from jaxbandits.settings.batched.goals import has_plug_ins
from jaxbandits.settings.batched.objectives import TopK
from jaxbandits.suite.plugins import describe_failure

_NONE_WAITING = (
    "Results arrive late, yet the data show no units that await theirs. If a later epoch has run, "
    "add its rows with the results left blank, and plan again."
)
_CLOSE_CALL = "A close call: the decision prefers a steadier arm to the one with the highest mean."
_UNSAFE = (
    "The least shares that `coverage` demands now risk breaking `quality`, so all other units go "
    "to the control. Lower them for the arms that do harm."
)


def plan(design: DesignSource, data: DataSource = None) -> Plan:
    """The next batch of a live experiment, or after the last epoch its decision.

    Args:
        design: A design file, or a dictionary laid out like one.
        data: The results so far, as a CSV or Parquet file or a DataFrame. None at the start.
    """
    loaded = load_design(design)
    observed = read_observed(data, loaded)
    finished = len(observed.units) == loaded.problem.epochs
    with blaming(loaded.source), jax.enable_x64(False):
        noise = estimate_noise(observed, loaded)
        live, origin, unit = prepare(loaded, observed, noise)
        found = _thought(loaded, live, observed, finished)

    options, evidence = loaded.options, gather_evidence(loaded, observed, noise)
    risk, index = 1 - options.confidence, pd.Index(loaded.arms, name="arm")
    located = observed.units.any() or loaded.problem.priors
    mean = origin + unit * found["mean"].astype(float) if located else np.nan
    margin = -special.ndtri(risk / 2) * unit * np.sqrt(found["variance"].astype(float))
    units = None if finished else found["units"].astype(np.int64).reshape(len(index), -1)
    best, lifts = found["best"].astype(float), _lifts(loaded, evidence)
    arms = {} if units is None else {"units": units.sum(axis=1)}
    arms |= {"mean": mean, "low": mean - margin, "high": mean + margin}
    arms |= {"probability_best": best / best.sum()}
    waiting = int((observed.assigned - observed.units).sum() // loaded.problem.metric_count)
    objective = live.goal.objective
    settled = is_settled(evidence, objective, found["decision"], risk, options.indifference)
    decided = settled or (finished and not waiting)
    notes = [_UNSAFE] * (not found.get("safe", True))
    notes += [f"The results of {waiting:,} units are still to come."] * (waiting > 0)
    if loaded.problem.delay and not waiting and len(observed.units) and not finished:
        notes.append(_NONE_WAITING)
    if decided and getattr(objective, "is_best_arm", False):
        notes += [_CLOSE_CALL] * (not found["decision"][found["mean"].argmax()])
    segmented = units is not None and loaded.problem.segments
    return Plan(
        epoch=None if finished else len(observed.units) + 1,
        epochs=loaded.problem.epochs,
        control=loaded.arms[loaded.names.control],
        confidence=options.confidence,
        arms=pd.DataFrame(arms, index).join(lifts[0]),
        lifts=pd.concat(lifts, keys=loaded.names.metrics, names=["metric"]) if lifts[1:] else None,
        segments=pd.DataFrame(units, index, loaded.names.segments) if segmented else None,
        expected_gain=unit * float(found["gain"]) if noise.known and not finished else None,
        can_stop=settled,
        decision=_named(loaded, objective, found["decision"]) if decided else None,
        notes=notes,
    )


def gather_evidence(design: Design, observed: Observed, noise: Noise) -> Evidence:
    # A result's own variance may be too small by luck, and its arm's because times have changed.
    variance = np.maximum(observed.variance, noise.variance[: len(observed.units)])
    drifting = design.options.time_effects == "per_arm" or bool(design.problem.period)
    return Evidence(
        observed.units,
        observed.means,
        variance,
        design.problem.epochs,
        drifting,
        design.problem.segment_shares,
    )


def _thought(design: Design, live: Live, observed: Observed, finished: bool) -> dict[str, Any]:
    try:
        found = jax.device_get(think(*planner(design, observed), live, finished))
    except Exception as error:
        if not has_plug_ins(design.problem):
            raise
        raise InputError(f"problem: a plug-in failed: {describe_failure(error)}") from error
    if not found.get("met", True):
        raise InputError(f"problem.constraints: {unmet(design.problem.constraints)}")
    if not all(np.isfinite(values).all() for values in found.values()):
        raise InputError("problem: gives no finite plan; check that its numbers share one scale")
    return found


def _lifts(design: Design, evidence: Evidence) -> list[pd.DataFrame]:
    """For each metric. The intervals of all its arms hold together."""
    risk = (1 - design.options.confidence) / (len(design.arms) - 1)
    metrics = [None] if design.problem.segments else range(design.problem.metric_count)
    columns, index = ["lift", "lift_low", "lift_high"], pd.Index(design.arms, name="arm")
    each = (evidence.lifts(design.names.control, metric, risk) for metric in metrics)
    return [pd.DataFrame(np.column_stack(interval), index, columns) for interval in each]


def _named(design: Design, objective: Any, decision: np.ndarray) -> Any:
    if not is_built_in(objective):
        return dict(zip(design.arms, decision.tolist(), strict=True))
    if decision.ndim == 2:
        chosen = (design.arms[arm] for arm in decision.argmax(axis=0))
        return dict(zip(design.names.segments, chosen, strict=True))
    names = [design.arms[arm] for arm in decision.nonzero()[0]]
    return names if isinstance(objective, TopK) else names[0]
