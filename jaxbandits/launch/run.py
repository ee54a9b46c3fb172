"""Running a suite into a results folder."""

import contextlib
import datetime
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbandits.analysis.report import report
from jaxbandits.analysis.results import Results
from jaxbandits.launch.chunks import Group, make_groups
from jaxbandits.launch.progress import say, tracking
from jaxbandits.launch.records import bounds_table, make_layout, make_manifest
from jaxbandits.launch.workers import compile_groups, simulate
from jaxbandits.store import resume
from jaxbandits.store.files import write_parquet
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Layout
from jaxbandits.store.parts import PartWriter
from jaxbandits.suite.jobs import Suite
from jaxbandits.suite.load import SuiteSource, load_suite


def run(
    suite: SuiteSource,
    out: str | os.PathLike[str] | None = None,
    *,
    runs: int | None = None,
    set_aside: bool = False,
    progress: bool = True,
) -> Results:
    """Runs what `out` still lacks of a suite, and writes the summary and the report.

    Args:
        suite: A suite file, a shipped suite's name, or a dictionary laid out like a file.
        out: The results folder; `results/NAME` by default.
        runs: Replaces the suite's `runs`.
        set_aside: If `out` has results that this suite would not give, moves them to a
            subfolder. Otherwise they are an error.
        progress: Whether to report progress on standard error.
    """
    loaded = load_suite(suite, runs)
    folder = Folder(Path("results", loaded.name) if out is None else Path(out))
    layout, manifest = make_layout(loaded), make_manifest(loaded)
    tell: Callable[[str], None] = say if progress else lambda _: None
    timing = {"started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")}

    def missing(parts: Any) -> list[Group]:
        return make_groups(loaded, resume.missing_runs(parts, list(layout.row_of), loaded.runs))

    parts = resume.inspect(folder, layout, manifest, set_aside)
    groups = missing(parts)
    total = len(loaded.jobs) * loaded.runs
    tell(f"{loaded.name}: {sum(group.runs for group in groups):,} of {total:,} runs to do")
    with _timed(timing, "compile"):
        compile_groups(loaded, groups)
        bounds = bounds_table(loaded)

    with resume.locked(folder):
        # Another process may have written between the first look and the lock.
        if (fresh := resume.inspect(folder, layout, manifest, set_aside)) != parts:
            parts, groups = fresh, missing(fresh)
        before = folder.read_manifest()["timings"] if folder.manifest.exists() else []
        if copy := resume.adopt(folder, layout, parts):
            tell(f"earlier results are set aside in {copy}")
        folder.write_manifest(manifest | {"timings": before})
        write_parquet(folder.jobs, layout.jobs)
        write_parquet(folder.bounds, bounds)
        for outdated in folder.derived:
            outdated.unlink(missing_ok=True)
        if groups:
            with _timed(timing, "simulate"):
                _fill(folder, layout, loaded, groups, progress)
            made = {"runs": sum(group.runs for group in groups)}
            made |= {key: manifest[key] for key in ("versions", "devices")}
            folder.write_manifest(manifest | {"timings": [*before, timing | made]})
        return report(folder.path)


def bounds(suite: SuiteSource) -> pd.DataFrame:
    """Lower bounds and closed forms for each instance and problem, without simulating."""
    return bounds_table(load_suite(suite)).to_pandas()


def _fill(
    folder: Folder, layout: Layout, suite: Suite, groups: list[Group], progress: bool
) -> None:
    runs = sum(group.runs for group in groups)
    work = sum(group.runs * group.cost.operations for group in groups)
    writer = PartWriter(folder, layout)
    try:
        with (
            tracking(runs, work, progress) as advance,
            contextlib.closing(simulate(suite, groups)) as done,
        ):
            for chunk, results, curves in done:
                writer.add(chunk.segments, results, curves)
                advance(chunk.runs, chunk.operations)
    finally:
        writer.flush()


@contextlib.contextmanager
def _timed(timing: dict[str, Any], phase: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    timing[f"{phase}_seconds"] = round(time.perf_counter() - wall, 4)
    timing[f"{phase}_cpu_seconds"] = round(time.process_time() - cpu, 4)
