"""A live experiment on the device: the model and the planner of the simulations, for one run."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.engine.policy import is_built_in
from jaxbandits.errors import InputError
from jaxbandits.kernels.arrays import positions
from jaxbandits.kernels.streams import Stream
from jaxbandits.launch.planning.design import Design
from jaxbandits.launch.planning.noise import Noise
from jaxbandits.launch.planning.observed import Observed
from jaxbandits.settings.batched.beliefs import posterior_of, updated
from jaxbandits.settings.batched.constraints import Quality
from jaxbandits.settings.batched.experiment import Cells, Experiment, Goal, experiment_from
from jaxbandits.settings.batched.feasibility import Schedule, schedule
from jaxbandits.settings.batched.goals import has_plug_ins, make_goal
from jaxbandits.settings.batched.limits import condition_excess, place
from jaxbandits.settings.batched.model import TimeEffects
from jaxbandits.settings.batched.policies.planners import FLOOR_UNDER_DRIFT, RHO
from jaxbandits.settings.batched.spending import for_this_epoch
from jaxbandits.settings.batched.truth import check_prior_scale
from jaxbandits.settings.batched.values import with_one_source_each
from jaxbandits.solvers.maxima import log_probability_best

# One plan can afford far more care than each of a million simulated ones.
_STEPS, _LEARNING_RATE, _POINTS = 300, 0.25, 64
_APPRAISAL_POINTS, _BEST_DRAWS = 4096, 2**16
# A gain below this many posterior deviations is the optimiser's noise.
_NO_GAIN = 1e-4
_REACH = 1e6


class Live(NamedTuple):
    epoch: Any
    batches: Any
    cells: Cells
    binary: bool
    pending: Any
    goal: Goal

    def known(self, epoch: Any) -> Experiment:
        """The experiment as it stood after so many epochs."""
        units = jnp.where(positions(self.cells.units) < epoch, self.cells.units, 0)
        cells = self.cells._replace(units=units)
        return experiment_from(epoch, self.batches, cells, self.binary, self.pending, self.goal)


def planner(design: Design, observed: Observed) -> tuple[RHO, TimeEffects]:
    """The policy, and the time effects of the posterior that it is given."""
    model = design.options.time_effects
    # An arm that has shown nothing yet is kept in play under any model.
    silent = len(observed.units) and not observed.means[:, :, 0].any(axis=0).all()
    floor = FLOOR_UNDER_DRIFT if silent and model != "per_arm" else None
    # One epoch cannot tell an arm's drift from its effect. The prior would call any difference
    # drift, however large, and report means far from all the data.
    alone = model == "per_arm" and observed.units.any(axis=(1, 2)).sum() == 1
    return RHO(model, _STEPS, _LEARNING_RATE, floor), "shared" if alone else model


def what_is_left(design: Design, observed: Observed) -> Schedule:
    assigned = observed.assigned
    used = assigned.sum(axis=2) if design.problem.segments else assigned.max(axis=2)
    return schedule(design.problem, len(design.arms), used.astype(np.int64))


def prepare(
    design: Design, observed: Observed, noise: Noise, left: Schedule
) -> tuple[Live, float, float]:
    """The experiment in the device's units, and the origin and the unit of its first metric."""
    problem, arms, metrics = design.problem, len(design.arms), design.problem.metric_count
    waiting = observed.assigned - observed.units
    waiting = waiting if problem.segments else waiting[:, :, 0]
    batches, limits = left.batches, left.limits
    prior_mean = prior_sd = None
    if problem.priors:
        prior_mean, prior_sd = (problem.prior_table(key, arms) for key in ("mean", "sd"))
    sigma, counts = np.sqrt(noise.variance), observed.units
    origin, unit = np.zeros(metrics), np.ones(metrics)
    if not noise.binary and not has_plug_ins(problem):
        axes = (0, 1, 2) if metrics == 1 else (0, 1)
        unit = unit * sigma.max(axis=axes)
        origin += (counts * observed.means).sum(axis=axes) / np.maximum(counts.sum(axis=axes), 1)
        if prior_mean is not None and not counts.any():
            origin = prior_mean.mean(axis=0)
    means, sigma = np.where(counts > 0, (observed.means - origin) / unit, 0), sigma / unit
    largest = np.abs(means).max(initial=0)
    if prior_mean is not None and prior_sd is not None:
        prior_mean, prior_sd = (prior_mean - origin) / unit, prior_sd / unit
        check_prior_scale(prior_sd / sigma.max(axis=(0, 1))[:metrics])
        largest = max(largest, np.abs(prior_mean).max())
    if largest > _REACH * sigma.min() / np.sqrt(batches.max()):
        raise InputError(
            "the means, or the prior's, lie over a million standard errors from each other or "
            "from zero; check that `variance` is that of one unit, and that all share one scale"
        )
    goal = make_goal(
        problem, limits, unit[:, None], sigma[0, :, :, None],
        None if prior_sd is None else prior_sd[:, :, None],
    )  # fmt: skip
    goal = jax.tree.map(lambda leaf: leaf[..., 0] if isinstance(leaf, np.ndarray) else leaf, goal)

    def padded(table: np.ndarray) -> np.ndarray:
        return np.concatenate([table, np.zeros((problem.epochs - len(table), *table.shape[1:]))])

    tables = [padded(counts), padded(means), sigma**2]
    if metrics == 1:
        tables = tables if problem.segments else [table[:, :, 0] for table in tables]
        prior_mean, prior_sd = (None if t is None else t[:, 0] for t in (prior_mean, prior_sd))
    pending = padded(waiting) if problem.delay else None
    cells = Cells(*tables, prior_mean, prior_sd)  # type: ignore[arg-type, call-arg]
    live = Live(np.asarray(len(counts)), batches, cells, noise.binary, pending, goal)
    return live, float(origin[0]), float(unit[0])


@eqx.filter_jit
def think(policy: RHO, model: TimeEffects, live: Live, finished: bool) -> dict[str, Array]:
    """The posterior and the decision as they stand, and unless `finished` the next batch."""
    data, goal, belief = live.known(live.epoch), live.goal, _replayed(model, live)
    now, reported = posterior_of(belief.values(), data), belief
    if model == "per_arm" and data.prior_sd is None and not goal.sizes_matter:
        sized = dataclasses.replace(goal, sizes_matter=True)
        reported = _replayed(model, live._replace(goal=sized))
    law, rng = posterior_of(reported.values(), data).overall(), Stream(jnp.zeros(2, jnp.uint32), 0)
    scores = goal.objective.scores(now.mean, now, goal)
    found = {
        "mean": law.mean,
        "scores": scores,
        "variance": law.variance if model == "none" else _variance_with_level(law, data),
        "best": jnp.exp(log_probability_best(with_one_source_each(law), _BEST_DRAWS, rng)),
        "decision": goal.objective.decide(scores, rng.bits(), goal)
        if is_built_in(goal.objective)
        else jax.grad(goal.objective.value)(scores),
    }
    return found if finished else found | _next_batch(policy, belief, data)


def _replayed(model: TimeEffects, live: Live) -> Any:
    scales, belief = updated(model, None, live.known(jnp.int32(0)))
    # Scales that are learned epoch by epoch need the epochs replayed. Others need only the last.
    return lax.fori_loop(
        1 if len(scales) else live.epoch,
        live.epoch + 1,
        lambda epoch, state: updated(model, state[0], live.known(epoch)),
        (scales, belief),
    )[1]


def _variance_with_level(law: Any, data: Experiment) -> Array:
    """The model knows differences. Each epoch's level is known as well as its pooled mean."""
    weight = data.units / data.variance
    total = weight.sum(axis=1)
    seen = (total > 0).sum()
    share = (weight / (total[:, None] + 1e-30)).sum(axis=0) / jnp.maximum(seen, 1)
    apart = law.factor - (law.factor * share).sum(axis=1, keepdims=True)
    level = jnp.where(total > 0, 1 / total, 0).sum() / jnp.maximum(seen, 1) ** 2
    return (apart**2).sum(axis=0) + level


def _next_batch(policy: RHO, belief: Any, data: Experiment) -> dict[str, Array]:
    program = policy.program(belief, data)
    shares, points = policy.solve(program, _POINTS), program.points(1, _APPRAISAL_POINTS)[0]
    planned, even = lax.map(
        lambda one: program.value(one, points), jnp.stack([shares, program.even])
    )
    gains = planned - even > _NO_GAIN * program.unit
    shares = for_this_epoch(jnp.where(gains, shares, program.even), data, data.remaining)
    units, met = place(shares, data, program.coming, jnp.float32(0.5))
    limits, safe = program.goal.limits, jnp.bool_(True)
    placed = units.reshape(shares.shape) / data.batch / program.region.weight
    for one in limits.conditions if limits else ():
        if isinstance(one, Quality):
            safe &= condition_excess(one, placed, program.coming, data)[0] <= 1e-6 * program.unit
    return {"units": units, "gain": jnp.where(gains, planned - even, 0), "met": met, "safe": safe}
