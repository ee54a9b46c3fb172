"""`plan`: from a design and the data so far to the next batch."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import special

from jaxbandits.engine.policy import is_built_in
from jaxbandits.errors import InputError
from jaxbandits.launch.planning.design import Design, DesignSource, load_design
from jaxbandits.launch.planning.lifts import Evidence, is_settled
from jaxbandits.launch.planning.live import Live, planner, prepare, think, what_is_left
from jaxbandits.launch.planning.noise import LEAST_FREEDOM, Noise, estimate_noise
from jaxbandits.launch.planning.observed import DataSource, Observed, read_observed
from jaxbandits.launch.planning.result import Plan
from jaxbandits.settings.batched.feasibility import unmet
from jaxbandits.settings.batched.goals import has_plug_ins
from jaxbandits.settings.batched.objectives import Guardrail, TopK
from jaxbandits.suite.mistakes import blaming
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
_ROUGH = (
    f"There are no intervals, and no stopping, until the noise has {LEAST_FREEDOM} degrees of "
    "freedom. Give problem.sigma to have them now."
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
        left = what_is_left(loaded, observed)
        live, origin, unit = prepare(loaded, observed, noise, left)
        idle = finished or not left.batches[len(observed.units)]
        found = _thought(loaded, live, observed, idle)

    options, evidence = loaded.options, gather_evidence(loaded, observed, noise)
    risk, index = 1 - options.confidence, pd.Index(loaded.arms, name="arm")
    located = observed.units.any() or loaded.problem.priors
    mean = origin + unit * found["mean"].astype(float) if located else np.nan
    margin = -special.ndtri(risk / 2) * unit * np.sqrt(found["variance"].astype(float))
    margin = np.nan if 0 in noise.rough else margin
    units = found.get("units", np.zeros((len(index), len(loaded.names.segments) or 1)))
    units = None if finished else units.astype(np.int64).reshape(len(index), -1)
    best, lifts = found["best"].astype(float), _lifts(loaded, evidence)
    arms = {} if units is None else {"units": units.sum(axis=1)}
    arms |= {"mean": mean, "low": mean - margin, "high": mean + margin}
    arms |= {"probability_best": best / best.sum()}
    waiting = int((observed.assigned - observed.units).sum() // loaded.problem.metric_count)
    objective = live.goal.objective
    decision, unchecked = _checked_decision(objective, found, observed)
    judged = gather_evidence(loaded, _whole_periods(observed, loaded.problem.period), noise)
    settled = is_settled(judged, objective, decision, risk, options.indifference)
    decided = settled or (finished and not waiting)
    notes = [_UNSAFE] * (not found.get("safe", True))
    notes += [f"The results of {waiting:,} units are still to come."] * (waiting > 0)
    notes += [*left.breaches, *[_ROUGH] * bool(noise.rough)]
    if units is not None and not idle:
        untried = (units.sum(axis=1) == 0) & ~observed.assigned.any(axis=(0, 2))
        notes += _about(index[untried], "No data yet, and no units in this batch either")
    if observed.units.any():
        cause = "Cannot be chosen without results on the guardrail's metric beside the control's"
        notes += _about(index[unchecked], cause)
    if loaded.problem.delay and not waiting and len(observed.units) and not finished:
        notes.append(_NONE_WAITING)
    if decided and getattr(objective, "is_best_arm", False):
        notes += [_CLOSE_CALL] * (not decision[found["mean"].argmax()])
    segmented = units is not None and loaded.problem.segments
    return Plan(
        epoch=None if finished else len(observed.units) + 1,
        epochs=loaded.problem.epochs,
        control=loaded.arms[loaded.names.control],
        confidence=options.confidence,
        arms=pd.DataFrame(arms, index).join(lifts[0]),
        lifts=pd.concat(lifts, keys=loaded.names.metrics, names=["metric"]) if lifts[1:] else None,
        segments=pd.DataFrame(units, index, loaded.names.segments) if segmented else None,
        expected_gain=unit * float(found["gain"]) if noise.known and not idle else None,
        can_stop=settled,
        decision=_named(loaded, objective, decision) if decided else None,
        notes=notes,
    )


def gather_evidence(design: Design, observed: Observed, noise: Noise) -> Evidence:
    # A result's own variance may be too small by luck, and its arm's because times have changed.
    variance = np.maximum(observed.variance, noise.variance[: len(observed.units)])
    # A small arm that misses the rare large outcomes has a low mean and a low variance together.
    freedom = np.maximum(observed.units - 1, 0)
    pooled = (freedom * observed.variance).sum(axis=1) / np.maximum(freedom.sum(axis=1), 1)
    variance = np.maximum(variance, pooled[:, None])
    drifting = design.options.time_effects == "per_arm" or bool(design.problem.period)
    return Evidence(
        observed.units,
        observed.means,
        variance,
        design.problem.epochs,
        drifting,
        design.problem.segment_shares,
        noise.rough,
    )


def _whole_periods(observed: Observed, period: int | None) -> Observed:
    """Those whose results are all in. Part of a week says nothing of its other days."""
    if not period:
        return observed
    complete = (observed.assigned == observed.units).all(axis=(1, 2)).cumprod().sum()
    return Observed(*(table[: complete // period * period] for table in observed))


def _checked_decision(
    objective: Any, found: dict[str, Any], observed: Observed
) -> tuple[np.ndarray, np.ndarray]:
    """The decision, and the arms left out of it because their guardrail was never measured."""
    arms = np.arange(observed.units.shape[1])
    if not isinstance(objective, Guardrail):
        return found["decision"], arms < 0
    seen = observed.units[:, :, objective.metric] > 0
    unchecked = ~(seen & seen[:, [objective.control]]).any(axis=0) & (arms != objective.control)
    if found["decision"][unchecked].any():
        return arms == np.where(unchecked, -np.inf, found["scores"]).argmax(), unchecked
    return found["decision"], unchecked


def _about(arms: pd.Index, what: str) -> list[str]:
    return [f"{what}: {', '.join(arms)}."] if len(arms) else []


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
