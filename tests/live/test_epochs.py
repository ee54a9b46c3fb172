"""Dates and times in live data, as epochs."""

import datetime

import numpy as np
import pandas as pd
import pytest

from jaxbandits import InputError
from jaxbandits.live.epochs import epoch_numbers
from jaxbandits.settings.batched.problem import BatchedProblem
from jaxbandits.suite.sources.tables import read_table


def epochs(labels, *grouping, arms=2, **columns):
    frame = pd.DataFrame({"epoch": pd.Series(labels).repeat(arms), **columns})
    problem = BatchedProblem(epochs=20, batch=10)
    return epoch_numbers(read_table(frame, list(frame)), problem, *grouping)[::arms].tolist()


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%y", "%G-W%V"),
        *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", "%d%b%Y", "%b-%d", "%d-%b"),
        *("%m/%d/%Y 12:00:00 AM", "%d/%m/%Y 09:30", "%Y-%m-%d 00:00:00 UTC", "%Y-%m-%dT09:00Z"),
    ],
)
def test_weeks_in_any_layout_and_order(layout):
    order = np.random.default_rng(0).permutation(14)
    assert epochs(pd.date_range("2023-12-04", periods=14, freq="7D")[order].strftime(layout)) == [
        *order
    ]


@pytest.mark.parametrize("layout", ["%b-%y", "%y-%b", "%B %Y", "%b %y", "%Y-%m", "%m/%Y", "%b '%y"])
@pytest.mark.parametrize("count", [1, 3, 12, 15])
def test_months_in_any_layout(layout, count):
    months = pd.date_range("2024-11-01", periods=count, freq="MS")
    assert epochs(months[::-1].strftime(layout)) == list(range(count))[::-1]


@pytest.mark.parametrize("year", [2024, 2025])
def test_days_without_a_year_pass_the_end_of_february(year):
    assert epochs(pd.date_range(f"{year}-02-27", periods=5).strftime("%b %d")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Nov-24", "Jan-25"], "'Jan-25' follows a gap"),
        (["Nov-24", "Nov-25", "Nov-28"], "follows a gap|a day for a year"),
        (["01/02/2025", "02/01/2025"], "its day or its month first"),
        (["2025-03-03", "soon"], "row 3.*'soon' is no epoch's number or date"),
        (["soon", "later"], "row 1.*is no epoch's number or date"),
        (["Nov-24", "Total"], "is no epoch's number or date"),
        (pd.date_range("2025-03-03", periods=21), "past the design's 20 epochs.*epoch_length"),
    ],
)
def test_doubtful_dates_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        epochs(labels)


def test_the_advice_for_a_quiet_day_fits_the_layout():
    days = ["2025-03-03", "2025-03-04", "2025-03-06"]
    with pytest.raises(InputError, match="with a count of 0"):
        epochs(days, count=5)
    with pytest.raises(InputError, match=r"gap in the dates; say .* epoch_length"):
        epochs(days)
    assert epochs(days, "1 day") == [0, 1, 3]


TIMES = pd.to_datetime(
    ["2025-03-24 09:00:05", "2025-03-25 00:10:00", "2025-03-30 23:59:59", "2025-03-31 00:00:00"]
)


@pytest.mark.parametrize(
    "labels",
    [
        TIMES,
        TIMES.tz_localize("Europe/Berlin"),  # whose clocks change on the 30th
        TIMES.tz_localize("America/Chicago").strftime("%Y-%m-%dT%H:%M:%S%z"),
        TIMES.strftime("%m/%d/%Y %I:%M:%S %p"),
        TIMES.strftime("%d.%m.%Y %H:%M"),
        (TIMES - pd.Timestamp(0)) // pd.Timedelta("1s"),
        (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
)
def test_times_are_grouped_by_a_stated_length(labels):
    assert epochs(labels, "1 week", arms=1) == [0, 0, 0, 1]
    assert epochs(labels, "2 days", arms=1) == [0, 0, 3, 3]
    for arms in (1, 2):
        with pytest.raises(InputError, match=r"times of their own.*epoch_length"):
            epochs(labels, arms=arms)


def test_epochs_begin_where_they_are_said_to():
    assert epochs(TIMES, "12h") == [0, 1, 13, 13]
    assert epochs(TIMES, "week", datetime.datetime(2025, 3, 24, 9)) == [0, 0, 0, 0]
    assert epochs(TIMES, "1 month", datetime.date(2025, 1, 31)) == [1, 1, 1, 2]
    assert epochs(["2025-03-03T23:00Z", "2025-03-04T08:00+09:00"], "1 day") == [0, 0]
    with pytest.raises(InputError, match=r"row 1.*before the start"):
        epochs(TIMES, "1 day", datetime.date(2025, 3, 25))
    with pytest.raises(InputError, match="past the design's 20 epochs"):
        epochs(TIMES, "1 hour")
