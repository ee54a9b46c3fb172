"""Rows that hold all the results up to their epoch: telling them, and taking them apart."""

from dataclasses import replace

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.live.design import Design
from jaxbandits.live.noise import are_rates
from jaxbandits.live.tallies import Tallies, ratio

# In the logarithm: how far traffic tends to be from the plan in one epoch, and throughout.
_EPOCH_MISFIT, _OVERALL_MISFIT = 0.1, 0.5
# The log-odds against traffic that ramps up to the plan, which grow with its length.
_RAMP, _RAMP_STEP = 3.0, 0.5
# The log-odds against running totals, before the data are seen.
_RARITY = 3.5
# Fewer units than this may grow by chance.
_FEWEST = 100
# No one surprise in the means counts for more, since arms may drift.
_MOST_SURPRISE = 12.0


def per_epoch(rows: Tallies, design: Design, planned: np.ndarray) -> Tallies:
    """Each epoch's own results. `planned` is the traffic that each was to have."""
    if design.options.counts is None:
        _refuse_if_likely(rows, design, planned)
    return _taken_apart(rows, design) if design.options.counts == "cumulative" else rows


def _previous(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each cell's value at the last earlier epoch in which its count grew, and 0 before."""
    before = np.maximum.accumulate(np.concatenate([0 * counts[:1], counts[:-1]]), axis=0)
    epochs = np.arange(1, len(table) + 1)[:, None, None, None]
    last = np.maximum.accumulate(epochs * (counts > before), axis=0)
    padded = np.concatenate([0 * table[:1], table])
    return np.take_along_axis(padded, np.concatenate([0 * last[:1], last[:-1]]), axis=0)


def _falls(tallies: Tallies) -> np.ndarray:
    return (tallies.assigned > 0) & (
        tallies.assigned < _previous(tallies.assigned, tallies.assigned)
    )


def _taken_apart(totals: Tallies, design: Design) -> Tallies:
    if (falls := _falls(totals)).any():
        epoch, arm, column, _ = np.argwhere(falls)[0]
        raise InputError(
            f"the count of {design.arms[arm]!r} falls to "
            f"{totals.assigned[epoch, arm, column, 0]:,.0f}, which a running total cannot; mend "
            'it, or remove counts = "cumulative" from the design'
        )
    assigned = np.maximum(totals.assigned - _previous(totals.assigned, totals.assigned), 0)
    count, mean, variance = (_previous(table, totals.units) for table in totals.tables[1:])
    units = np.maximum(totals.units - count, 0)
    means = (units > 0) * (totals.means + ratio(count * (totals.means - mean), units))
    squares = (totals.units - 1) * totals.variance - np.maximum(count - 1, 0) * variance
    squares -= ratio(count * units, totals.units) * (means - mean) ** 2
    # Rounded totals can leave a small epoch with no variance, or a rate just past its range.
    spread = np.where(squares > 0, ratio(squares, units - 1), totals.variance * (units > 1))
    for column in range(units.shape[2]):
        if are_rates(*(table[:, :, column] for table in totals.tables[1:])):
            rates = means[:, :, column] = np.clip(means[:, :, column], 0, 1)
            spread[:, :, column] = rates * (1 - rates)
    # Results that were late for one row are in the next.
    return replace(
        totals, assigned=assigned, units=np.minimum(units, assigned), means=means, variance=spread
    )


def _refuse_if_likely(tallies: Tallies, design: Design, planned: np.ndarray) -> None:
    """Counts that only grow are running totals if the traffic and the means fit that better."""
    segmented = bool(design.problem.segments)
    if tallies.epochs < 2 or _falls(tallies).any():
        return
    steps = _taken_apart(tallies, design)
    rows, added = (one.traffic(segmented).sum(axis=(1, 2)) for one in (tallies, steps))
    if np.count_nonzero(added) < 2 or rows[-1] < _FEWEST:
        return
    logs = np.log(rows[rows > 0] / planned[rows > 0])
    ramp = _RAMP + _RAMP_STEP * (len(logs) - 1) ** 2 + abs(logs[-1]) / _OVERALL_MISFIT
    ramp += np.maximum(logs, 0).sum() / _EPOCH_MISFIT
    # An epoch that added nothing is as unlikely as one that added a hundredth.
    added = np.maximum(added, rows / 100)
    odds = min(_misfit(rows, planned), ramp) - _misfit(added, planned)
    # A report of totals seldom leaves out an arm that has ended.
    ended = (tallies.assigned.any(axis=0) & (tallies.assigned[-1] == 0)).any()
    if odds + _steadiness(tallies, steps) > _RARITY * (1 + 2 * ended):
        raise InputError(
            f"the counts only grow, from {rows[rows > 0][0]:,.0f} to {rows[-1]:,.0f} in all, and "
            'the rows look like running totals; say in the design counts = "cumulative" if they '
            'are, or counts = "per_epoch" if each row holds its own units alone'
        )


def _misfit(traffic: np.ndarray, planned: np.ndarray) -> float:
    logs = np.log(traffic[traffic > 0] / planned[traffic > 0])
    overall = np.median(logs)
    return float(np.abs(logs - overall).sum() / _EPOCH_MISFIT + abs(overall) / _OVERALL_MISFIT)


def _steadiness(rows: Tallies, steps: Tallies) -> float:
    """The log-odds for running totals, whose means move less than separate epochs' would."""
    count, mean = (_previous(table, rows.units) for table in (rows.units, rows.means))
    variance = ratio((rows.units * rows.variance).sum(axis=1), rows.units.sum(axis=1))[:, None]
    moved = (steps.units > 0) & (count > 0) & (variance > 0)
    arms = moved.sum(axis=1, keepdims=True)

    def surprise(reading: Tallies) -> np.ndarray:
        weight = moved * ratio(ratio(reading.units * count, reading.units + count), variance)
        change = reading.means - mean
        change -= ratio((weight * change).sum(axis=1), weight.sum(axis=1))[:, None]
        # The row's own mean moves by this part of the change.
        scale = np.where(moved, ratio(rows.units, reading.units) * np.sqrt(weight), 1)
        misfit = np.minimum(weight * change**2 / 2, _MOST_SURPRISE)
        return misfit - np.log(scale) * ratio(arms - 1, arms)

    # Rounded or made-up means can stand quite still, so each step counts for only so much.
    return float(np.minimum(surprise(rows) - surprise(steps), 1).sum())
