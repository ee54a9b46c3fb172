"""Dates and times as programs write them, under every reading that they may have."""

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_NAME = rf"({_MONTHS})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* "
_CLOCK = r"[0-9]{1,2}:[0-9]{2}"
_OFFSET = rf"({_CLOCK}[0-9:.]*) ?[+-][0-9]{{2}}:?(?:[0-9]{{2}})?$"
# Dates as numbers, none of which can be an epoch's own: the digits, their unit, and day zero.
_COUNTED = (
    (r"4[0-9]{4}(\.[0-9]+)?", "D", "1899-12-30"),  # a spreadsheet's
    (r"1[0-9]{9}(\.[0-9]+)?", "s", "unix"),
    ("1[0-9]{12}", "ms", "unix"),
    ("1[0-9]{15}", "us", "unix"),
)
_WEEK, _MONTH = 7.0, 31.0
# Layouts, with spaces for any marks, and the most days from one epoch to the next under each.
_LAYOUTS = {
    **dict.fromkeys(("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"), np.inf),
    **dict.fromkeys(("%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"), np.inf),
    **dict.fromkeys(("%Y %m", "%m %Y", "%Y %b", "%b %Y", "%b %y", "%y %b"), _MONTH),
}
_WITHOUT_YEAR = ("%b %d", "%d %b", "%b")


class Reading(NamedTuple):
    times: pd.DatetimeIndex  # in UTC, with NaT where a label does not fit
    longest_step: float = np.inf  # in days


def is_date(label: str) -> bool:
    """Of a label that could also be a number, perhaps after a word."""
    patterns = ("(19|20)[0-9]{6}", f"{_MONTH_NAME}.*", *(digits for digits, *_ in _COUNTED))
    return any(re.fullmatch(pattern, label, re.IGNORECASE) for pattern in patterns)


def readings(labels: pd.Index) -> list[Reading]:
    """Those that fit every label, or else the one that fits most."""
    found = sorted(_candidates(labels), key=lambda one: one.times.isna().sum())
    whole = [one for one in found if not one.times.hasnans]
    return whole or found[:1] or [Reading(pd.DatetimeIndex([pd.NaT] * len(labels)))]


def without_offsets(labels: pd.Index) -> pd.Index:
    """The times that local clocks showed."""
    return labels.str.replace(_OFFSET, r"\1", regex=True)


def _candidates(labels: pd.Index) -> Iterator[Reading]:
    for digits, unit, origin in _COUNTED:
        if re.fullmatch(digits, labels[0]):
            counts = pd.to_numeric(labels.where(labels.str.fullmatch(digits))).astype(float)
            yield Reading(pd.to_datetime(counts, unit=unit, origin=origin).round("ms"))
            return
    if re.fullmatch("(?i)[0-9]{4}-?W[0-9]{2}", labels[0]):
        yield Reading(_parse(labels.str.upper().str.replace("-", "") + "1", "%GW%V%u"), _WEEK)
    elif re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}", labels[0]):
        yield Reading(_parse(labels.str.removesuffix(" UTC"), "ISO8601"))
    else:
        yield from _written_out(labels)


def _written_out(labels: pd.Index) -> Iterator[Reading]:
    parts = labels.str.extract(f"(?s)(.*?)(?:[ ,T]+({_CLOCK}.*))?$")
    (day, days), (clock, clocks) = pd.factorize(parts[0]), pd.factorize(parts[1].fillna("0:00"))
    since_midnight = (_parse("2000-01-01 " + clocks, "mixed") - pd.Timestamp("2000-01-01"))[clock]
    dotted = re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", days[0])  # which never has its month first
    days = days.str.lower().str.replace(_WEEKDAY, "", regex=True)
    days = days.str.replace(_MONTH_NAME, r" \1 ", regex=True)
    days = days.str.replace(r"(?:(?<=[0-9])(?:st|nd|rd|th)|[ ,./'-])+", " ", regex=True).str.strip()
    for layout, step in _LAYOUTS.items():
        if not (dotted and layout.startswith("%m")) and not _parse(days[:1], layout).hasnans:
            yield Reading(_parse(days, layout)[day] + since_midnight, step)
    for layout in _WITHOUT_YEAR:
        for times in _in_some_year(days, layout):
            yield Reading(times[day] + since_midnight, _MONTH)


def _in_some_year(days: pd.Index, layout: str) -> Iterator[pd.DatetimeIndex]:
    """Dates without a year begin after their longest pause, which may hold the new year."""
    for year in (2021, 2023, 2024):  # without a leap day, and with one in either year
        this, following = (_parse(f"{one} " + days, f"%Y {layout}") for one in (year, year + 1))
        if not this.hasnans:
            dates = this.sort_values()
            before = dates[:-1].insert(0, dates[-1] - pd.DateOffset(years=1))
            pauses = (dates - before).days
            if pauses.max() > 1.5 * _MONTH:
                yield this.where(this >= dates[pauses.argmax()], following)


def _parse(labels: pd.Index, layout: str) -> pd.DatetimeIndex:
    with contextlib.suppress(ValueError):
        return pd.to_datetime(labels, format=layout, errors="coerce", utc=True).tz_localize(None)
    return pd.DatetimeIndex([pd.NaT] * len(labels))
