"""Columns that hold something other than their name says.

What the numbers prove is refused. What they only make likely is a reason to withhold the verdict.
"""

import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.live.design import Design
from jaxbandits.live.effects import scatter
from jaxbandits.live.noise import are_rates
from jaxbandits.live.tallies import Tallies, ratio

# With fewer units a variance and a squared standard error are too near to tell apart.
_MANY = 50
# So few rows, in so small a part of a batch, may be days or regions rather than units.
_FEW_ROWS, _SMALL_PART = 31, 1 / 50
# In standard deviations of one unit, no ordinary test has arms that drift, or all differ, so much.
_WILD_DRIFT, _WILD_GAP = 0.15, 0.2
# So many units of a metric that hardly varies give deviations whose logarithms differ by less.
_AGREEING, _UNEVEN = 1000, 0.1
# Results that scatter by so many times their variance are beyond noise, and beyond ordinary drift.
_PLAIN_SCATTER, _WILD_SCATTER = 25, 200
# A variance that is more than this part of `sigma` squared is confirmed by it.
_FAR_BELOW = 1 / 25
# How nearly a variance fits a rate's, if it was saved with three digits, or with one or two.
_EXACT, _ROUNDED = 0.02, 0.15
_OF_ONE_UNIT = "it should be the variance of one unit's outcome"


def totals_as_outcomes(tallies: Tallies, design: Design) -> list[str]:
    """For data with one row for each unit."""
    rows, means, variance = tallies.units, tallies.means, tallies.variance
    traffic = tallies.traffic(bool(design.problem.segments)).sum(axis=(1, 2))
    seen, whole = rows[rows > 0], np.allclose(rows * means, np.round(rows * means))
    if not len(seen) or (traffic >= _SMALL_PART * design.batches(len(rows))).any():
        return []
    # Such as each hour's conversions: as many rows for every arm, of counts that are much alike.
    regular = whole and np.ptp(seen) == 0 and (variance < means**2)[rows > 0].all()
    if (whole and are_rates(rows, means, variance)) or (seen.max() > _FEW_ROWS and not regular):
        return []
    cause = (
        f"`outcome` looks like totals or averages, and not like single units: no arm has over "
        f"{seen.max():.0f} {'row' if seen.max() == 1 else 'rows'} in an epoch, whose batch is "
        f"{design.planned.max():,}. Give `count` and `conversions`, or `count`, `mean` and "
        "`variance`. If each row is one unit, set problem.batch to their number"
    )
    if seen.max() == 1:
        raise InputError(cause)
    return [f"The column {cause}."]


def misread_summaries(tallies: Tallies, design: Design) -> list[str]:
    doubts = []
    for metric, name in enumerate(design.names.metrics or [""]):
        own = np.s_[:, :, :] if design.problem.segments else np.s_[:, :, metric : metric + 1]
        count, mean, variance = (table[..., 0] for table in tallies[own].tables[1:])
        count, where = np.where(count >= _MANY, count, 0), f" of {name!r}" * bool(name)
        if not (telling := count * variance > 0).any() or are_rates(count, mean, variance):
            continue
        rows = count[telling], mean[telling], variance[telling]
        if mistake := _misread_rates(*rows, _EXACT):
            column, what = mistake
            right = _OF_ONE_UNIT if column == "variance" else "it should be a rate from 0 to 1"
            raise InputError(
                f"`{column}`{where} holds {what}; {right}. For rates it is simplest to give "
                "`conversions` beside `count`, in place of `mean` and `variance`"
            )
        if design.sigma is not None:
            sigma = np.broadcast_to(design.sigma[:, metric, None], count.shape)[telling]
            if np.median(rows[2] / sigma**2) > _FAR_BELOW:
                continue
            error = sigma / np.sqrt(rows[0])
            if np.median(rows[2] / error**2) < 10 or 0.5 < np.median(rows[2] / error) < 2:
                raise InputError(
                    f"`variance`{where} is far below problem.sigma squared, and looks like a "
                    f"standard error or its square; {_OF_ONE_UNIT}. If it is, lower problem.sigma"
                )
        rounded = _misread_rates(*rows, _ROUNDED)
        if "variance" in rounded or _too_precise(count, mean, variance, first=metric == 0):
            doubts.append(
                f"The `variance`{where} is so small beside the means that it looks like a "
                f"standard error or its square; {_OF_ONE_UNIT}. If it is, confirm that by giving "
                "its root as problem.sigma."
            )
    return doubts


def _misread_rates(
    count: np.ndarray, mean: np.ndarray, variance: np.ndarray, slack: float
) -> tuple[str, ...]:
    """The column and what it holds. A rate's variance follows from its mean, so mistakes show."""
    percent = mean / 100
    for column, what, rate, implied in (
        ("variance", "the squared standard error", mean, variance * count),
        ("variance", "the standard error", mean, variance**2 * count),
        ("variance", "the squared standard error", percent, variance * count / 1e4),
        ("variance", "the standard error", percent, variance**2 * count / 1e4),
        ("mean", "percentages", percent, variance),
        ("mean", "totals", np.where(np.isclose(mean, mean.round()), mean / count, 0), variance),
    ):
        expected = rate * (1 - rate)
        if (np.abs(implied - expected) < (slack + 1 / count) * expected).all():
            return column, what
    return ()


def _too_precise(count: np.ndarray, mean: np.ndarray, variance: np.ndarray, first: bool) -> bool:
    """Whether the means scatter as single units would, and not as averages of many."""
    pooled = ratio((count * variance).sum(axis=(0, 1)), count.sum(axis=(0, 1)))
    weight, typical = ratio(count, pooled).transpose(2, 0, 1), np.median(count[count > 0])
    _, squares, freedom = scatter(
        mean.transpose(2, 0, 1), weight, 1 / np.where(pooled > 0, pooled, 1)
    )
    excess = ratio(squares.sum(), freedom.sum())
    if freedom.sum() and excess < _PLAIN_SCATTER:
        return False
    if excess > min(_WILD_DRIFT**2 * typical, _WILD_SCATTER):
        return True
    # One epoch shows no scatter. Then all that tells is arms that lie whole units apart, on a
    # metric that hardly varies.
    epoch, column = np.unravel_index((count > 0).sum(axis=1).argmax(), count[:, 0].shape)
    ran = epoch, count[epoch, :, column] * variance[epoch, :, column] > 0, column
    means, sigmas, sigma = mean[ran], np.sqrt(variance[ran]), pooled[column] ** 0.5
    if not first or len(means) < 2:
        return False
    varies = 0.3 if len(means) > 2 else 0.05
    # Many units of a steady metric agree on its deviation. Those of a skewed one do not.
    if typical >= _AGREEING and (means > 0).all():
        uneven = min(np.ptp(np.log(sigmas)), np.ptp(np.log(sigmas / means))) > _UNEVEN
        varies = 1 if uneven else varies
    gap = np.median(np.diff(np.sort(means)))
    return bool(sigma < varies * abs(means.mean()) and gap > _WILD_GAP * sigma)
