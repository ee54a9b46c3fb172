"""The `epoch` column of live data: numbers from 1, or dates."""

import contextlib
import re

import numpy as np
import pandas as pd

from jaxbandits.errors import InputError
from jaxbandits.settings.batched.problem import MAX_EPOCHS, BatchedProblem
from jaxbandits.suite.sources.tables import DataTable

# "3", "3.0", "3,00" or "week 3".
_NUMBERED = re.compile(r"(?P<word>[^\W\d_]*)[ _]?(?P<number>-?[0-9]{1,9})([.,]0*)?")
_DAY_AND_MONTH = re.compile(r"[0-9]{1,2}([./-])[0-9]{1,2}\1[0-9]{2}([0-9]{2})?")
_WEEK = re.compile(r"([0-9]{4})-?W([0-9]{2})", re.IGNORECASE)
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_NAMED_MONTH = re.compile(r"(?i)(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[ -][0-9]{4}")
_MIDNIGHT = re.compile(r" (0?0:00(:00)?|12:00(:00)? AM)$")
# Dates as numbers, none of which can be an epoch's own: the digits, their unit, and day zero.
_COUNTED = (
    ("4[0-9]{4}", "D", "1899-12-30"),  # a spreadsheet's
    ("1[0-9]{9}", "s", "unix"),
    ("1[0-9]{12}", "ms", "unix"),
)
_FIX = "number the epochs from 1, or give dates as 2025-03-31"


def epoch_numbers(data: DataTable, problem: BatchedProblem | None) -> np.ndarray:
    """Each row's epoch, from 0. A pilot has no `problem` to keep to."""
    codes, labels = pd.factorize(data.text("epoch"))
    found = [_NUMBERED.fullmatch(label) for label in labels]
    if found[0] and not _is_date(labels[0]):
        word = found[0]["word"].casefold()
        odd = np.array([not one or one["word"].casefold() != word for one in found])
        data.refuse(odd[codes], "epoch", f"is not an epoch like {labels[0]!r}; {_FIX}")
        numbers = np.array([int(one["number"]) for one in found if one]) - 1
        data.refuse(numbers[codes] < 0, "epoch", "is below 1; epochs count from 1")
    else:
        numbers = _ranked_dates(data, codes, list(labels), problem)
    most = problem.epochs if problem else MAX_EPOCHS
    past = f"is past the design's {most} epochs; raise problem.epochs, or renumber from 1"
    past = past if problem else f"is past the limit of {most:,} epochs; merge some"
    data.refuse(numbers[codes] >= most, "epoch", past)
    if absent := set(range(numbers.max())) - set(numbers.tolist()):
        raise InputError(
            f"{data.path} has no rows for epoch {min(absent) + 1}, but has later ones; add them, "
            "with a count of 0 if nothing ran"
        )
    return numbers[codes]


def _is_date(label: str) -> bool:
    """Of a label that could also be read as a number."""
    patterns = ("(19|20)[0-9]{6}", _NAMED_MONTH.pattern, *(digits for digits, *_ in _COUNTED))
    return any(re.fullmatch(pattern, label) for pattern in patterns)


def _readings(labels: list[str]) -> tuple[list[pd.DatetimeIndex], float]:
    """The dates under each layout that they may have, and the most days that an epoch lasts."""
    for digits, unit, origin in _COUNTED:
        if re.fullmatch(digits, labels[0]):
            counts = [int(label) if re.fullmatch(digits, label) else np.nan for label in labels]
            return [pd.to_datetime(counts, unit=unit, origin=origin, utc=True)], np.inf
    layouts, step = ["ISO8601"], 31.0 if _MONTH.fullmatch(labels[0]) else np.inf
    if _WEEK.fullmatch(labels[0]):
        layouts, step = ["%G-W%V-%u"], 7.0
        labels = [_WEEK.sub(r"\1-W\2-1", label) for label in labels]
    if _NAMED_MONTH.fullmatch(labels[0]):
        layouts, step = ["%b %Y", "%B %Y", "%b-%Y"], 31.0
    if match := _DAY_AND_MONTH.fullmatch(_MIDNIGHT.sub("", labels[0])):
        year, mark = "%Y" if match[2] else "%y", match[1]
        layouts = [f"%d{mark}%m{mark}{year}", f"%m{mark}%d{mark}{year}"][: 1 if mark == "." else 2]
        labels = [_MIDNIGHT.sub("", label) for label in labels]
    layouts += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"]
    readings = []
    for layout in layouts:
        with contextlib.suppress(ValueError):
            readings.append(pd.to_datetime(labels, format=layout, errors="coerce", utc=True))
    return readings, step


def _ranked_dates(
    data: DataTable, codes: np.ndarray, labels: list[str], problem: BatchedProblem | None
) -> np.ndarray:
    readings, step = _readings(labels)
    readings.sort(key=lambda dates: dates.isna().sum())
    data.refuse(readings[0].isna()[codes], "epoch", f"is no epoch's number or date; {_FIX}")
    ranks = pd.factorize(readings[0], sort=True)[0]
    readings = [dates for dates in readings if not dates.isna().any()]
    for other in readings[1:]:
        differs = pd.factorize(other, sort=True)[0] != ranks
        data.refuse(differs[codes], "epoch", f"may have its day or its month first; {_FIX}")
    if problem:
        each = (_after_gaps(one.unique().sort_values(), step, problem.period) for one in readings)
        cause = (
            "follows a gap in the dates; add the missing rows, with a count of 0 if nothing ran, "
            "or number the epochs from 1 if they differ in length"
        )
        data.refuse(min(each, key=np.sum)[ranks][codes], "epoch", cause)
    return ranks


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
