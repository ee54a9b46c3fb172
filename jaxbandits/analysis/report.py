"""Writing all that is derived from a results folder's runs."""

import base64
import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib as mpl
import pyarrow as pa
import tomli_w

from jaxbandits.analysis import exports, floors
from jaxbandits.analysis.figures import exhibits
from jaxbandits.analysis.figures.style import STYLE, Picture, rendered
from jaxbandits.analysis.formats import (
    FEW_PANELS,
    Listing,
    leaderboard_tables,
    spoken,
    standings_table,
    sweep_tables,
)
from jaxbandits.analysis.latex import as_latex
from jaxbandits.analysis.panels import PANEL
from jaxbandits.analysis.results import Results
from jaxbandits.analysis.verdict import verdict
from jaxbandits.store.files import replacing, write_parquet, write_text
from jaxbandits.store.folder import Folder

# Past these a page is no longer read, and a figure takes half a second. The CSV has everything.
_MOST_FIGURES, _MOST_TABLES = 36, 60


def report(folder: str | os.PathLike[str]) -> Results:
    """Writes summary.parquet, curves.parquet, figures/, tables/ and report.html from the runs."""
    results = Results(folder)
    tables = {results.folder.summary: results.summary}
    if not results.curves.empty:
        tables[results.folder.curves] = results.curves
    for path, table in tables.items():
        write_parquet(path, pa.Table.from_pandas(table, preserve_index=False))
    with mpl.rc_context(STYLE):
        shown = list(_within_limit(exhibits(results)))
        figures = _write_figures(results.folder, shown)
    digests = [*standings_table(results), *sweep_tables(results)]
    boards = list(itertools.islice(leaderboard_tables(results), _MOST_TABLES))
    others = [one for one in shown if isinstance(one, Listing)]
    for suffix, text in (
        ("csv", exports.as_csv(results.leaderboard)),
        ("md", exports.as_markdown([*digests, *boards, *others])),
        ("tex", as_latex([*digests, *boards, *others])),
    ):
        write_text(results.folder.leaderboard(suffix), text)
    write_text(results.report_path, _page(results, digests, boards, figures))
    return results


def _within_limit(shown: Iterator[Picture | Listing]) -> Iterator[Picture | Listing]:
    count = 0
    for one in shown:
        yield one
        count += isinstance(one, Picture)
        if count == _MOST_FIGURES:
            return


def _write_figures(folder: Folder, shown: list[Picture | Listing]) -> list[Any]:
    """Returns what the page shows."""
    folder.forget_figures()
    entries, items = list[dict[str, str]](), list[Any]()
    for one in shown:
        if isinstance(one, Listing):
            items.append({"listing": one})
            continue
        stem = exports.file_stem(len(entries) + 1, one.title or one.caption)
        files = rendered(one.figure)
        for suffix, content in files.items():
            with replacing(folder.figures / f"{stem}.{suffix}") as target:
                target.write_bytes(content)
        entries.append({"file": stem, "title": one.title, "caption": one.caption})
        items.append(entries[-1] | {"url": _data_url("image/svg+xml", files["svg"])})
    write_text(folder.figure_index, json.dumps(entries, indent=1))
    return items


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _page(results: Results, digests: list[Listing], boards: list[Listing], items: list[Any]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbandits.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    manifest, board = results.manifest, results.leaderboard
    suite = tomli_w.dumps(_without_nulls(manifest["suite"]) | {"runs": manifest["runs"]})
    folded = len(boards) > FEW_PANELS
    return templates.get_template("report.html").render(
        manifest=manifest,
        setting=spoken(manifest["setting"]),
        metric=spoken(manifest["headline"]),
        runs=int(results.summary["runs"].sum()),
        verdict=verdict(results),
        notes=results.notes,
        open_tables=digests if folded else boards,
        folded_tables=boards if folded else [],
        stops="capped" in board,
        unlisted=len(board.drop_duplicates(PANEL)) - len(boards),
        bound=board["floor_ratio"].notna().any() and floors.NAMES[manifest["setting"]],
        several=(board["instances"] > 1).any(),
        models=any(one["built_in"] == "equal_shares" for one in manifest["policies"]),
        items=items,
        most_figures=sum("url" in item for item in items) == _MOST_FIGURES and _MOST_FIGURES,
        suite=suite,
        suite_url=_data_url("application/toml", suite.encode()),
        seconds=sum(one.get("simulate_cpu_seconds", 0) for one in manifest["timings"]),
    )


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
