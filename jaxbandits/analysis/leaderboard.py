"""Policies side by side, over all the instances of one `[[instances]]` table."""

import numpy as np
import pandas as pd

from jaxbandits.analysis.intervals import exact_interval, t_margin

PANEL = ["group", "problem"]
_COMPARISON = ["ratio", "ratio_low", "ratio_high", "wins"]
_RELIABILITY = ["capped", "errors", "errors_low", "errors_high"]


def leaderboard(summary: pd.DataFrame, metric: str, baseline: str | None) -> pd.DataFrame:
    """One row for each group, problem and variant, the best first.

    With one instance, the uncertainty is that of its runs. With several, each instance counts
    once, in its own unit, and the uncertainty is across instances.
    """
    rows = []
    for (group, problem), panel in summary.groupby(PANEL, sort=False):
        panel = common_instances(panel)
        by_variant = {
            name: part.sort_values("instance")
            for name, part in panel.groupby("variant", sort=False)
        }
        ranked = []
        for variant, own in by_variant.items():
            row = {"group": group, "problem": problem, "variant": variant}
            row |= {"instances": len(own), "runs": own["runs"].sum()} | _level(own, metric)
            if "stopped_mean" in own:
                row |= _reliability(own)
            if baseline in by_variant:
                row |= _comparison(own, by_variant[baseline], metric)
            ranked.append(row)
        rows += sorted(ranked, key=lambda row: (row.get("capped", 0) > 0, row["mean"]))
    columns = [*PANEL, "variant", "instances", "runs", "mean", "se", "low", "high", *_COMPARISON]
    columns += _RELIABILITY * ("stopped_mean" in summary)
    return pd.DataFrame(rows, columns=columns)


def common_instances(panel: pd.DataFrame) -> pd.DataFrame:
    """The instances that every variant has reached, so a part-run suite compares like with like."""
    reached = panel.groupby("instance")["variant"].transform("size")
    return panel[reached == panel["variant"].nunique()]


def in_units(rows: pd.DataFrame, column: str) -> np.ndarray:
    return (rows[column] / rows["unit"]).to_numpy()


def cut_off(rows: pd.DataFrame) -> "pd.Series[float]":
    """The share of each job's runs that `max_pulls` ended."""
    if "capped_mean" in rows:
        return rows["capped_mean"]
    return 1 - rows.get("stopped_mean", pd.Series(1.0, rows.index))


def _reliability(own: pd.DataFrame) -> dict[str, float]:
    """The shares of runs that were cut off and that answered wrongly, over all the runs."""
    runs = own["runs"].sum()
    capped, wrong = (
        np.round((own["runs"] * share).sum()) for share in (cut_off(own), 1 - own["correct_mean"])
    )
    return dict(
        zip(
            _RELIABILITY,
            (capped / runs, wrong / runs, *map(float, exact_interval(wrong, runs))),
            strict=True,
        )
    )


def _level(own: pd.DataFrame, metric: str) -> dict[str, float]:
    if len(own) == 1:
        return {key: in_units(own, f"{metric}_{key}")[0] for key in ("mean", "se", "low", "high")}
    means = in_units(own, f"{metric}_mean")
    mean, se = means.mean(), means.std(ddof=1) / np.sqrt(len(means))
    margin = float(t_margin(len(means))) * se
    return {"mean": mean, "se": se, "low": mean - margin, "high": mean + margin}


def _comparison(own: pd.DataFrame, base: pd.DataFrame, metric: str) -> dict[str, float]:
    """The ratio of totals, with the delta method's interval, and the share of instances won."""
    ours, theirs = in_units(own, f"{metric}_mean"), in_units(base, f"{metric}_mean")
    capped = any(cut_off(rows).any() for rows in (own, base))
    if theirs.sum() <= 0 or capped:
        return {}
    ratio = ours.sum() / theirs.sum()
    if own is base:
        return {"ratio": ratio}
    if len(own) == 1:
        # The runs' shared luck is not used here, so the interval errs on the wide side.
        se = np.hypot(in_units(own, f"{metric}_se"), ratio * in_units(base, f"{metric}_se"))[0]
        count, wins = min(own["runs"].iloc[0], base["runs"].iloc[0]), np.nan
    else:
        se = (ours - ratio * theirs).std(ddof=1) / np.sqrt(len(ours))
        count, wins = len(ours), (ours < theirs).mean()
    margin = float(t_margin(count)) * se / theirs.mean()
    return dict(
        zip(_COMPARISON, (ratio, max(ratio - margin, 0), ratio + margin, wins), strict=True)
    )
