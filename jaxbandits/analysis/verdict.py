"""What the results say, in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbandits.analysis import floors
from jaxbandits.analysis.formats import cell, factor, level, metric_name, panel_title, spoken
from jaxbandits.analysis.panels import PANEL
from jaxbandits.analysis.results import Results

_MOST_PANELS, _MOST_NAMES = 4, 4


def verdict(results: Results) -> list[str]:
    """A few sentences for each panel, or a count of first places where there are many."""
    board = results.leaderboard
    if board.empty:
        return ["There are no runs to compare yet."]
    panels = board.groupby(PANEL, sort=False)
    if panels.ngroups <= _MOST_PANELS:
        return [f"{panel_title(*key)}: {_of_panel(results, rows)}" for key, rows in panels]
    if board["variant"].nunique() == 1:
        return [f"{board['variant'].iloc[0]} ran alone, so there is nothing to rank."]
    first = board[(board["rank"] == 1) & ~np.isinf(board["high"])]
    counts = first["variant"].value_counts().head(_MOST_NAMES)
    alone = first.drop_duplicates(PANEL, keep=False)["variant"].value_counts()
    lead = (
        f"There are {panels.ngroups:,} comparisons of mean {spoken(results.manifest['headline'])}."
    )
    return [lead] + [
        f"{name} ranks first in {count:,}" + _alone(alone.get(name, 0), count)
        for name, count in counts.items()
    ]


def _alone(alone: int, count: int) -> str:
    if alone == count:
        return ", with no other policy beside it."
    return f", and alone in {alone:,} of those." if alone else ", always tied with another."


def _of_panel(results: Results, rows: pd.DataFrame) -> str:
    best, *others = rows.itertuples()
    metric = metric_name(results, best.group)
    if np.isinf(best.high):
        return f"every policy had runs cut off at max_pulls, so no mean {metric} is known."
    mean = level(best, results.manifest["headline"])
    sentences = [f"{best.variant} has {'the least' if others else 'a'} mean {metric}, {mean}."]
    if best.runs == best.instances == 1:
        return f"{sentences[0]} One run cannot tell whether that is luck."
    if tied := [row.variant for row in others if row.rank == 1]:
        sentences.append(f"It cannot be told apart from {_listed(tied)}.")
    elif others:
        second, how = others[0], "" if np.isinf(others[0].high) else "significantly "
        behind = level(second, results.manifest["headline"])
        sentences.append(f"It is {how}ahead of {second.variant}, which has {behind}.")
    if best.ratio < 1 and best.ratio_high < 1:
        sentences.append(
            f"It has {factor(best.ratio)} times uniform's "
            f"({factor(best.ratio_low)} to {factor(best.ratio_high)})."
        )
    if best.floor_ratio > 0:
        bound = floors.NAMES[results.manifest["setting"]]
        sentences.append(f"It stands at {cell(best.floor_ratio, 3)} times {bound}.")
    return " ".join(sentences)


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        return f"{', '.join(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1} others"
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
