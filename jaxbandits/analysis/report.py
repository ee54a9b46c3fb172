"""Writing the summary, the curves and report.html from a results folder."""

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib as mpl
import pyarrow as pa

from jaxbandits.analysis.figures import FIGURES
from jaxbandits.analysis.figures.style import STYLE, Panel, data_url, policy_looks
from jaxbandits.analysis.formats import leaderboard_tables, spoken
from jaxbandits.analysis.leaderboard import PANEL, common_instances
from jaxbandits.analysis.results import Results
from jaxbandits.store.files import write_parquet, write_text

# Later panels get their table alone: a figure takes a fifth of a second.
_PANELS_WITH_FIGURES = 24


def report(folder: str | os.PathLike[str]) -> Results:
    """Writes summary.parquet, curves.parquet and report.html from the runs that are there."""
    results = Results(folder)
    with mpl.rc_context(STYLE):
        page = _page(results)
    tables = {results.folder.summary: results.summary}
    if not results.curves.empty:
        tables[results.folder.curves] = results.curves
    for path, table in tables.items():
        write_parquet(path, pa.Table.from_pandas(table, preserve_index=False))
    write_text(results.report_path, page)
    return results


def _page(results: Results) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbandits.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    manifest = results.manifest
    figures = (
        [(data_url(figure), caption) for figure, caption in FIGURES[manifest["setting"]](panel)]
        for panel in itertools.islice(_panels(results), _PANELS_WITH_FIGURES)
    )
    sections = [
        {"title": title, "table": table, "figures": next(figures, [])}
        for title, table in leaderboard_tables(results)
    ]
    return templates.get_template("report.html").render(
        manifest=manifest,
        metric=spoken(manifest["headline"]),
        runs=int(results.summary["runs"].sum()),
        notes=results.notes,
        sections=sections,
        models=any(one["built_in"] == "equal_shares" for one in manifest["policies"]),
        suite=json.dumps(manifest["suite"], indent=1, ensure_ascii=False),
    )


def _panels(results: Results) -> Iterator[Panel]:
    variants = [policy["variant"] for policy in results.manifest["policies"]]
    looks = policy_looks(variants, results.baseline)
    summaries, curves = results.summary.groupby(PANEL), results.curves.groupby(PANEL)
    shared: Any = ["instance", *results.manifest["problem_keys"]]
    for key, board in results.leaderboard.groupby(PANEL, sort=False):
        summary = common_instances(summaries.get_group(key))
        own_curves = curves.get_group(key) if curves.ngroups else results.curves
        own_curves = own_curves[own_curves["instance"].isin(summary["instance"])]
        bounds = results.bounds.merge(summary[shared].drop_duplicates())
        yield Panel(summary, own_curves, board, bounds, results.baseline, looks, results)
