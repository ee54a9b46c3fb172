"""The `epoch` column of live data: numbers from 1, or dates."""

import contextlib
import re

import numpy as np
import pandas as pd

from jaxbandits.errors import InputError
from jaxbandits.settings.batched.problem import BatchedProblem
from jaxbandits.suite.sources.tables import DataTable

# "3", "3.0", "3,00" or "week 3".
_NUMBERED = re.compile(r"(?P<word>[^\W\d_]*)[ _]?(?P<number>-?[0-9]{1,9})([.,]0*)?")
_DAY_AND_MONTH = re.compile(r"[0-9]{1,2}([./-])[0-9]{1,2}\1[0-9]{2}([0-9]{2})?")
_FIX = "number the epochs from 1, or give dates as 2025-03-31"


def epoch_numbers(data: DataTable, problem: BatchedProblem) -> np.ndarray:
    """Each row's epoch, from 0."""
    codes, labels = pd.factorize(data.text("epoch"))
    found = [_NUMBERED.fullmatch(label) for label in labels]
    if found[0] and not re.fullmatch(r"(19|20)[0-9]{6}", labels[0]):
        word = found[0]["word"].casefold()
        odd = np.array([not one or one["word"].casefold() != word for one in found])
        data.refuse(odd[codes], "epoch", f"is not an epoch like {labels[0]!r}; {_FIX}")
        numbers = np.array([int(one["number"]) for one in found if one]) - 1
        data.refuse(numbers[codes] < 0, "epoch", "is below 1; epochs count from 1")
    else:
        numbers = _ranked_dates(data, codes, list(labels), problem)
    past = f"is past the design's {problem.epochs} epochs; raise problem.epochs, or renumber from 1"
    data.refuse(numbers[codes] >= problem.epochs, "epoch", past)
    if absent := set(range(numbers.max())) - set(numbers.tolist()):
        raise InputError(
            f"{data.path} has no rows for epoch {min(absent) + 1}, but has later ones; add them, "
            "with a count of 0 if nothing ran"
        )
    return numbers[codes]


def _ranked_dates(
    data: DataTable, codes: np.ndarray, labels: list[str], problem: BatchedProblem
) -> np.ndarray:
    formats = ["ISO8601"]
    if match := _DAY_AND_MONTH.fullmatch(labels[0]):
        year, mark = "%Y" if match[2] else "%y", match[1]
        formats = [f"%d{mark}%m{mark}{year}", f"%m{mark}%d{mark}{year}"][: 1 if mark == "." else 2]
    formats += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"]
    readings = []
    for layout in formats:
        with contextlib.suppress(ValueError):
            readings.append(pd.to_datetime(labels, format=layout, errors="coerce", utc=True))
    readings.sort(key=lambda dates: dates.isna().sum())
    data.refuse(readings[0].isna()[codes], "epoch", f"is no epoch's number or date; {_FIX}")
    ranks, dates = pd.factorize(readings[0], sort=True)
    for other in readings[1:]:
        if not other.isna().any():
            differs = pd.factorize(other, sort=True)[0] != ranks
            data.refuse(differs[codes], "epoch", f"may have its day or its month first; {_FIX}")
    if problem.period and len(gaps := np.diff(dates) / pd.Timedelta(hours=1)):
        uneven = np.append(False, gaps > 1.5 * gaps.min())
        cause = "follows a gap, which would shift the period; add the rows, with a count of 0"
        data.refuse(uneven[ranks][codes], "epoch", cause)
    return ranks
