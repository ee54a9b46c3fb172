"""The `epoch` column of live data: numbers from 1, dates, or times to be grouped into epochs."""

import datetime
import re
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from jaxbandits.errors import InputError
from jaxbandits.live.dates import Reading, is_date, readings, without_offsets
from jaxbandits.settings.batched.problem import MAX_EPOCHS, BatchedProblem
from jaxbandits.suite.sources.tables import DataTable

# "3", "3.0", "3,00" or "week 3".
_NUMBERED = re.compile(r"(?P<word>[^\W\d_]*)[ _]?(?P<number>-?[0-9]{1,9})([.,]0*)?")
_LENGTH = re.compile(r"([1-9][0-9]{0,2})? ?(minute|hour|day|week|month|min|h|d|w)s?")
_UNITS = {"min": "minute", "h": "hour", "d": "day", "w": "week"}
_FIX = "number the epochs from 1, or give dates as 2025-03-31"
_STATE_LENGTH = 'say in the design how long an epoch lasts, as in epoch_length = "1 week"'


class _Length(NamedTuple):
    number: int
    unit: str


def _length(text: str) -> _Length:
    if not (match := _LENGTH.fullmatch(text.strip().lower())):
        raise InputError('should be 1 to 999 minutes, hours, days, weeks or months, like "1 week"')
    return _Length(int(match[1] or 1), _UNITS.get(match[2], match[2]))


def _checked_length(text: str) -> str:
    _length(text)
    return text


# The type of a design's `epoch_length`.
EpochLength = Annotated[str, AfterValidator(_checked_length)]


def epoch_numbers(
    data: DataTable,
    problem: BatchedProblem | None,
    length: str | None = None,
    start: datetime.date | None = None,
) -> np.ndarray:
    """Each row's epoch, from 0. A pilot has no `problem` to keep to.

    Without a `length`, each date is an epoch and none may be skipped. With one, such as "1 week",
    dates and times are grouped into epochs, of which some may be empty. These begin at `start`, a
    date or a time on the rows' clock, or else at the start of the earliest row's day (or of its
    minute, hour or month, if the length is in those). Numbered epochs ignore both.
    """
    codes, labels = pd.factorize(data.text("epoch"))
    labels = pd.Index(labels, dtype="string")
    past = "set `extra_epochs`" if problem else "merge some"
    if numbered := _NUMBERED.fullmatch(labels[0]) and not is_date(labels[0]):
        numbers, past = _numbered(data, codes, labels), f"{past}, or renumber from 1"
    elif length:
        numbers = _grouped(data, codes, labels, _length(length), start)
        past = f"{past}, or check epoch_length and the earliest date"
    else:
        numbers, past = _ranked(data, codes, labels, problem), f"{past}, or {_STATE_LENGTH}"
    most = problem.epochs if problem else MAX_EPOCHS
    limit = f"the design's {most}" if problem else f"the limit of {most:,}"
    data.refuse(numbers[codes] >= most, "epoch", f"is past {limit} epochs; {past}")
    if numbered and (absent := set(range(numbers.max())) - set(numbers.tolist())):
        fix = ", with a count of 0 if nothing ran" if "count" in data.cells else ", or renumber"
        raise InputError(
            f"{data.path} has no rows for epoch {min(absent) + 1}, but has later ones; "
            f"add them{fix}"
        )
    return numbers[codes]


def _numbered(data: DataTable, codes: np.ndarray, labels: pd.Index) -> np.ndarray:
    found = [_NUMBERED.fullmatch(label) for label in labels]
    words = np.array([one and one["word"].casefold() for one in found])
    data.refuse((words != words[0])[codes], "epoch", f"is not an epoch like {labels[0]!r}; {_FIX}")
    numbers = np.array([int(one["number"]) for one in found if one]) - 1
    data.refuse(numbers[codes] < 0, "epoch", "is below 1; epochs count from 1")
    return numbers


def _ranked(
    data: DataTable, codes: np.ndarray, labels: pd.Index, problem: BatchedProblem | None
) -> np.ndarray:
    """The dates' places in their order."""
    found, period = _readings(data, codes, labels), problem.period if problem else None
    options = []
    for times, step in found:
        ranks, dates = pd.factorize(times, sort=True)
        options.append((ranks, _after_gaps(dates, step, period)[ranks]))
    lone = ranks.any() and np.median(np.bincount(ranks[codes])) < 2
    uneven = "count" not in data.cells and all(gaps.any() for _, gaps in options)
    if (lone or (uneven and problem)) and len(np.unique(times - times.normalize())) > 1:
        raise InputError(f"{data.path} has rows with times of their own; {_STATE_LENGTH}")
    ranks, after_gap = _settled(data, codes, options)
    if problem:
        fix = _STATE_LENGTH
        if "count" in data.cells:
            fix = f"add the missing rows, with a count of 0 if nothing ran, or {fix}"
        cause = f"follows a gap in the dates; {fix}, or number the epochs if they differ in length"
        data.refuse(after_gap[codes], "epoch", cause)
    return ranks


def _grouped(
    data: DataTable,
    codes: np.ndarray,
    labels: pd.Index,
    length: _Length,
    start: datetime.date | None,
) -> np.ndarray:
    found, local = _readings(data, codes, labels), without_offsets(labels)
    options = []
    for (times, _), (shown, _) in zip(
        found, found if local.equals(labels) else _readings(data, codes, local), strict=False
    ):
        # Days follow the clocks into summer time. Hours, and rows from many zones, keep to one.
        offsets = shown - times
        if length.unit in ("minute", "hour") or offsets.max() - offsets.min() > pd.Timedelta("1h"):
            shown = times + offsets[times.argmin()]
        numbers = _lengths_since(shown, length, start)
        options.append((numbers, (numbers != 0) & ~np.isin(numbers - 1, numbers)))
    numbers, _ = _settled(data, codes, options)
    data.refuse(numbers[codes] < 0, "epoch", f"is before the start, {start}; remove the row")
    return numbers


def _lengths_since(
    times: pd.DatetimeIndex, length: _Length, start: datetime.date | None
) -> np.ndarray:
    rounding = {"minute": "min", "hour": "h", "month": "M"}.get(length.unit, "D")
    first = pd.Timestamp(start or times.min().to_period(rounding).start_time).tz_localize(None)
    if length.unit != "month":
        return np.asarray((times - first) // pd.Timedelta(**{f"{length.unit}s": length.number}))
    months = range(0, (MAX_EPOCHS + 1) * length.number, length.number)
    starts = [first + pd.DateOffset(months=n) for n in months if first.year + n // 12 < 2260]
    return pd.DatetimeIndex(starts or [first]).searchsorted(times, "right") - 1


def _readings(data: DataTable, codes: np.ndarray, labels: pd.Index) -> list[Reading]:
    found = readings(labels)
    data.refuse(found[0].times.isna()[codes], "epoch", f"is no epoch's number or date; {_FIX}")
    return found


def _settled(
    data: DataTable, codes: np.ndarray, options: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each reading gives epochs, and which follow a gap. Those without a gap have to agree."""
    options = [option for option in options if not option[1].any()] or options
    cause = f"may have its day or its month first, or a day for a year; {_FIX}"
    for numbers, _ in options[1:]:
        data.refuse((numbers != options[0][0])[codes], "epoch", cause)
    return min(options, key=lambda option: option[1].sum())


def _after_gaps(dates: pd.DatetimeIndex, step: float, period: int | None) -> np.ndarray:
    """Which of the sorted dates follow a skipped one, if epochs last at most `step` days."""
    gaps = np.asarray((dates[1:] - dates[:-1]) / pd.Timedelta(days=1))
    # The slack lets months differ in length, and clocks change.
    skipped = gaps > 1.5 * gaps.min(initial=step)
    if skipped.any() and 0.9 < gaps.min() < 1.1:
        # A day of the weekend that never appears is a day off, unless that shifts the period.
        working = [day < 5 or day in dates.day_of_week for day in range(7)]
        if not period or period % sum(working) == 0:
            days = dates.to_numpy("datetime64[D]")
            skipped = np.busday_count(days[:-1], days[1:], working) > 1
    return np.append(False, skipped)
