"""Whether the traffic was split as intended. If not, units may be lost, and not at random."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxbandits.errors import InputError
from jaxbandits.live.design import Design
from jaxbandits.live.observed import Observed
from jaxbandits.live.rule import advise
from jaxbandits.live.tallies import Tallies, ratio

# The chance that a whole test which keeps to its shares is doubted, by each of the two checks.
_FALSE_ALARMS = 0.001
# Shares that we only presume may be off by so much of themselves, beyond their rounding.
_LOOSE = 0.03
# An arm that was to have no units may still see this share, from those who come back.
_STRAGGLERS = 0.005
# Where the counts add up to the very batch none is lost, and unequal advice may have been followed
# only to within this part of an equal share.
_BY_HAND = 0.2
# A segment's share may be off by so much before the design's is given up.
_SEGMENT_SLACK = 0.01
_FIX = (
    "Look for units that were lost or counted twice. If that split was meant, state it in a "
    "`share` column."
)


_Advice = Callable[[int, int, tuple[bool, ...]], np.ndarray | None]


class Misfit(NamedTuple):
    arm: int
    note: str
    others: frozenset[int] = frozenset()  # arms that are in doubt with it


class _Fit(NamedTuple):
    """Of one epoch's counts to some shares. The tables are arms by segments."""

    chance: np.ndarray  # of a count so far out
    expected: np.ndarray
    excess: np.ndarray  # beyond what rounding explains
    variance: np.ndarray


def misfits(design: Design, observed: Observed) -> list[Misfit]:
    """The epochs that do not fit their `share`, up to the first that fits nothing else."""
    tallies = observed.tallies
    counts, stated = tallies.assigned[..., 0], observed.shares
    if not design.problem.segments:
        # A later metric may be of some units only, such as buyers.
        counts, stated = counts[:, :, :1], np.fmax.reduce(stated, axis=2, keepdims=True)
    level = _FALSE_ALARMS / (2 * max(len(design.planned), len(counts)) * np.prod(counts.shape[1:]))
    advice = functools.cache(functools.partial(_advice, design, tallies))
    found, first_fits, other_fits = [], [], []
    for epoch, (count, shares) in enumerate(zip(counts, stated, strict=True)):
        given = count.any() and np.nansum(shares) > 0 and not np.isnan(shares[count > 0]).any()
        presumed, tried = _presumed(design, tallies, epoch, count > 0, advice), []
        fits = _as_stated(count, shares, presumed) if given else _loosely(count, presumed)
        for fit in fits:
            tried.append(fit)
            if fit.chance.min() > level:
                first_fits.append(fit)
                other_fits.append(one for one in fits if one.chance.min() > level)
                break
        else:
            found.append(_described(design, epoch, count, tried, given))
            if not given:
                break  # from here on our advice rested on data that are in doubt
    # The other splits that fit are worked out only if needed, since our advice may be slow.
    if found or not _steady_losses(design, [[fit] for fit in first_fits]):
        return _first_of_each_arm(found)
    both = zip(first_fits, other_fits, strict=True)
    return _steady_losses(design, [[fit, *others] for fit, others in both])


def _first_of_each_arm(found: list[Misfit]) -> list[Misfit]:
    firsts = []
    for arm in dict.fromkeys(one.arm for one in found):
        first, *later = (one for one in found if one.arm == arm)
        again = f" It is off in {len(later)} later {'epochs' if later[1:] else 'epoch'} too."
        others = first.others.union(*(one.others for one in later))
        firsts.append(Misfit(arm, f"{first.note}{again * bool(later)} {_FIX}", others))
    return firsts


def _presumed(
    design: Design, tallies: Tallies, epoch: int, ran: np.ndarray, advice: _Advice
) -> Iterator[np.ndarray]:
    """Weights for the arms that `ran`: equal, our advice, and what else that may have been."""
    yield 1.0 * ran
    delay, later = design.problem.delay or 0, tallies.assigned[epoch:].any(axis=(0, 2, 3))
    # An arm that is retired now was not while it had units, and perhaps not for a while after.
    retired = [tuple(design.retired & ~later), (False,) * len(design.arms)]
    # Any arm without units was perhaps retired for a while.
    if (playing := ran.sum(axis=1) > 0).sum() > getattr(design.objective, "k", 1):
        retired.append(tuple(~playing))
    days = [(epoch, delay), (epoch, 0), (max(epoch - 1, 0), delay)]
    for day, flags in dict.fromkeys(itertools.product(days, retired)):
        if (units := advice(*day, flags)) is not None and (units * ran).any():
            yield units * ran
            if design.problem.segments:  # the arms' totals, in every segment alike
                yield units.sum(axis=1, keepdims=True) * design.first_metric * ran


def _advice(
    design: Design, tallies: Tallies, epoch: int, delay: int, retired: tuple[bool, ...]
) -> np.ndarray | None:
    """What `plan` said after so many epochs."""
    known, overrun = tallies.as_known(epoch, delay), tallies.epochs - len(design.planned)
    then = design.with_options(extra_epochs=max(design.options.extra_epochs, overrun))
    then = dataclasses.replace(then, retired=np.array(retired))
    try:
        units = advise(with_own_segments(then, known)[0], known).units
    except InputError:  # such as a noise that only later data showed, so that there was no advice
        return None
    assert units is not None
    return units[..., 0]


def _normalised(weights: np.ndarray) -> np.ndarray:
    return ratio(weights, weights.sum(axis=0))


def _percent(shares: np.ndarray) -> np.ndarray:
    return np.round(100 * shares) / 100


def _roundings(shares: np.ndarray) -> np.ndarray:
    """The ways in which people make whole percentages of these, and make them add up."""
    nearest, largest = _percent(shares), np.isclose(shares, shares.max(axis=0))
    topped_up = nearest + largest * (1 - nearest.sum(axis=0))
    down, up = np.floor(100 * shares + 1e-9) / 100, np.ceil(100 * shares - 1e-9) / 100
    return np.stack([_normalised(nearest), topped_up, down, up])


def _loosely(count: np.ndarray, presumed: Iterator[np.ndarray]) -> Iterator[_Fit]:
    for weights in presumed:
        shares = _normalised(weights)
        ways, totals = _roundings(shares), weights.sum(axis=1)
        by_hand = np.ptp(totals) > 1 and count.sum() == totals.sum()
        leeway = by_hand * _BY_HAND / len(count)
        high = np.maximum(ways.max(axis=0) * (1 + _LOOSE), _STRAGGLERS) + leeway
        yield _fit(count, shares, ways.min(axis=0) * (1 - _LOOSE) - leeway, high)


def _as_stated(
    count: np.ndarray, stated: np.ndarray, presumed: Iterator[np.ndarray]
) -> Iterator[_Fit]:
    """The very shares, or else any that differ from them by rounding alone."""
    shares, ran = _normalised(np.nan_to_num(stated)), _percent(_normalised(count))
    ways = _roundings(shares)
    whole = [ran] * bool(((ways.min(axis=0) <= ran) & (ran <= ways.max(axis=0))).all())
    unrounded = (one for one in map(_normalised, presumed) if np.abs(one - shares).max() < 0.01)
    for one in itertools.chain([shares, ways[0]], whole, unrounded):
        yield _fit(count, shares, one, one)


def _fit(count: np.ndarray, shares: np.ndarray, low: np.ndarray, high: np.ndarray) -> _Fit:
    """If each arm's true share lay between `low` and `high`."""
    count, total = count.astype(np.int64), count.sum(axis=0)
    low, high = np.clip(low, 0, 1), np.clip(high, 0, 1)
    below = special.betainc(np.maximum(total - count, 1), count + 1, 1 - low)
    above = special.betainc(np.maximum(count, 1), total - count + 1, high)
    chance = np.minimum(np.where(count < total, below, 1), np.where(count > 0, above, 1))
    excess = count - np.clip(count, low * total, high * total)
    return _Fit(chance, shares * total, excess, total * shares * (1 - shares))


def _distance(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """In standard errors. Of two arms equally far out, the one that is short is blamed."""
    return np.abs(excess) / np.sqrt(variance + 1) * np.where(excess < 0, 1.01, 1)


def _described(
    design: Design, epoch: int, count: np.ndarray, tried: list[_Fit], given: bool
) -> Misfit:
    nearest = min(tried, key=lambda fit: np.abs(count - fit.expected).sum())
    distance = _distance(count - nearest.expected, nearest.variance) * (nearest.excess != 0)
    arm, segment = np.unravel_index(distance.argmax(), count.shape)
    where = f" of segment {design.columns[segment]}" * bool(design.problem.segments)
    due = nearest.expected[arm, segment] / count[:, segment].sum()
    presumed = "an equal share is" if nearest is tried[0] else "the advice was"
    source = "its `share` is" if given else presumed
    note = (
        f"The traffic does not fit the intended shares: in epoch {epoch + 1}, {design.arms[arm]} "
        f"has {count[arm, segment]:,.0f} of the {count[:, segment].sum():,.0f} units{where}, or "
        f"{count[arm, segment] / count[:, segment].sum():.1%}, and {source} {due:.1%}."
    )
    others = _out_of_step(count.sum(axis=1), nearest.expected.sum(axis=1), design.names.control)
    return Misfit(int(arm), note, others)


def _out_of_step(count: np.ndarray, expected: np.ndarray, control: int) -> frozenset[int]:
    """The arms that lack units beside the typical one, and the control also if it has too many."""
    due = expected * np.quantile(count[expected > 0] / expected[expected > 0], 0.5, method="higher")
    lacking = due - count
    lacking[control] = abs(lacking[control])
    return frozenset(np.flatnonzero(lacking > _LOOSE * due + 4 * np.sqrt(due)).tolist())


def _steady_losses(design: Design, fits: list[list[_Fit]]) -> list[Misfit]:
    """A small loss in every epoch, which none of them shows alone.

    Any of the splits that fit an epoch may have run, so only what none of them explains counts.
    """
    if len(fits) < 2:
        return []
    excesses = [np.array([fit.excess.sum(axis=1) for fit in epoch]) for epoch in fits]
    least, most = (sum(end(one, axis=0) for one in excesses) for end in (np.min, np.max))
    excess = np.clip(0, least, most)
    variance = np.sum([np.max([fit.variance for fit in one], axis=0) for one in fits], axis=(0, 2))
    distance = _distance(excess, variance)
    if distance.max() < -special.ndtri(_FALSE_ALARMS / (2 * len(excess) * len(design.planned))):
        return []
    arm = int(distance.argmax())
    note = (
        f"The traffic does not fit the intended shares: up to epoch {len(fits)}, "
        f"{design.arms[arm]} has about {abs(excess[arm]):,.0f} units too "
        f"{'few' if excess[arm] < 0 else 'many'}. {_FIX}"
    )
    return [Misfit(arm, note)]


def with_own_segments(design: Design, tallies: Tallies) -> tuple[Design, list[str]]:
    """The design with the traffic's own segment shares, if they contradict it, and a note."""
    segments, rows = design.problem.segments, tallies.assigned[..., 0]
    if not segments or not rows.any():
        return design, []
    # A segment without any data keeps its share, and leaves the lifts in doubt.
    stated, counts = design.problem.segment_shares, rows.sum(axis=(0, 1))
    seen = stated * (counts > 0)

    def fits(counts: np.ndarray) -> bool:
        expected = counts.sum() * seen / seen.sum()
        allowed = _SEGMENT_SLACK * counts.sum() + 4 * np.sqrt(expected * (1 - seen / seen.sum()))
        return bool(counts.any() and (np.abs(counts - expected) <= allowed).all())

    # An arm that lacks a segment says nothing against the design.
    if fits(counts) or fits(rows[rows[:, :, counts > 0].all(axis=2)].sum(axis=0)):
        return design, []
    own = np.where(counts > 0, seen.sum() * counts / counts.sum(), stated)

    def listed(shares: np.ndarray) -> str:
        return ", ".join(
            f"{one.name} {share:.0%}" for one, share in zip(segments, shares, strict=True)
        )

    note = (
        f"The segment shares in the data ({listed(own)}) are not the design's ({listed(stated)}), "
        "so the data's are used. Mend problem.segments, or look for rows that are missing."
    )
    # Rounded, so that the solver is seldom compiled again.
    shares = np.maximum(own.round(3), 1e-4).tolist()
    changed = [one.model_copy(update={"share": x}) for one, x in zip(segments, shares, strict=True)]
    return design.changed(segments=changed), [note]
