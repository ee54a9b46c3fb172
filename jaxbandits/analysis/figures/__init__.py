"""Each setting's figures: those that span a suite, and those of each panel."""

from collections.abc import Callable, Iterator

from jaxbandits.analysis.figures import batched, budget, confidence, cost, regret, rested
from jaxbandits.analysis.figures.common import profiles
from jaxbandits.analysis.figures.style import Looks, Panel, Picture, policy_looks
from jaxbandits.analysis.formats import Listing, panel_title
from jaxbandits.analysis.panels import PANEL, grids
from jaxbandits.analysis.results import Results

FIGURES: dict[str, Callable[[Panel], Iterator[Picture]]] = {
    "regret": regret.regret_figures,
    "fixed_confidence": confidence.confidence_figures,
    "cost_aware": cost.cost_figures,
    "fixed_budget": budget.budget_figures,
    "batched": batched.batched_figures,
    "rested": rested.rested_figures,
}
OVERVIEWS: dict[str, Callable[[Results, Looks], Iterator[Picture | Listing]]] = {
    "fixed_budget": budget.budget_overview,
    "batched": batched.batched_overview,
    "rested": rested.rested_overview,
}
# With more groups than this, their profile comes first and says the most.
_MOST_GROUPS = 12


def exhibits(results: Results) -> Iterator[Picture | Listing]:
    """Made as they are asked for, the most telling first."""
    if results.leaderboard.empty:
        return
    setting = results.manifest["setting"]
    looks = policy_looks([one["variant"] for one in results.manifest["policies"]], results.baseline)
    many = results.leaderboard["group"].nunique() > _MOST_GROUPS
    if many:
        yield from profiles(results, looks)
    if setting in OVERVIEWS:
        yield from OVERVIEWS[setting](results, looks)
    for number, (title, panel) in enumerate(_panels(results, looks)):
        if many and number == _MOST_GROUPS // 3:
            return
        yield from (picture._replace(title=title) for picture in FIGURES[setting](panel))
    yield from profiles(results, looks)


def _panels(results: Results, looks: Looks) -> Iterator[tuple[str, Panel]]:
    boards, curves = results.leaderboard.groupby(PANEL), results.curves.groupby(PANEL)
    shared = ["instance", *results.manifest["problem_keys"]]
    for group, problem, _, rows in grids(results.summary):
        summary, key = results.summary.iloc[rows.ravel()], (group, problem)
        own = curves.get_group(key) if curves.ngroups else results.curves
        own = own[own["instance"].isin(summary["instance"])]
        bounds = results.bounds.merge(summary[shared].drop_duplicates())
        panel = Panel(summary, own, boards.get_group(key), bounds, results.baseline, looks, results)
        yield panel_title(group, problem), panel
