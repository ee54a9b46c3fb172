"""A results folder as DataFrames."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxbandits.analysis.intervals import with_intervals
from jaxbandits.analysis.leaderboard import leaderboard
from jaxbandits.errors import InputError
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Layout
from jaxbandits.store.moments import merge_moments, segment_moments
from jaxbandits.store.parts import list_parts, stored_runs

_HEURISTIC = (
    'Results with threshold = "heuristic" stop by a rule that is not delta-correct: their error '
    "rate may exceed delta."
)


class Results:
    """What a results folder held when this was made. Tables are read when first used."""

    def __init__(self, folder: str | os.PathLike[str]):
        self.folder = Folder(Path(folder))
        self.manifest: dict[str, Any] = self.folder.read_manifest()
        jobs = self.folder.read_table(self.folder.jobs)
        self._parts = list_parts(self.folder)
        self._stored = stored_runs(self._parts)
        swept = self.manifest["swept_keys"]
        known = set(jobs["job"].to_pylist())
        if not known.issuperset(self._stored) or not set(swept) <= set(jobs.column_names):
            raise InputError(
                f"{folder}: its runs and its job table belong to different suites; "
                "run the suite into this folder again to put that right"
            )
        self._layout = Layout(jobs, swept, self.manifest["columns"])
        self._jobs = jobs.to_pandas()

    def __repr__(self) -> str:
        return f"Results({str(self.folder.path)!r})"

    @property
    def report_path(self) -> Path:
        return self.folder.report

    @property
    def metrics(self) -> list[str]:
        """The run columns that hold one number."""
        return [name for name, (_, depth) in self.manifest["columns"].items() if not depth]

    @property
    def baseline(self) -> str | None:
        """The variant that others are compared with: `uniform`, under whatever label."""
        uniform = (one for one in self.manifest["policies"] if one["built_in"] == "uniform")
        return next((one["variant"] for one in uniform), None)

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the tables."""
        heuristic = any(one.get("threshold") == "heuristic" for one in self.manifest["problems"])
        return [self.shortfall] * bool(self.shortfall) + [_HEURISTIC] * heuristic

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run, in the suite's order."""
        layout = self._layout
        tables = [
            layout.rows(part.segments, part.read(layout.results.names)) for part in self._parts
        ]
        table = pa.concat_tables([layout.schema.empty_table(), *tables])
        segments = [segment for part in self._parts for segment in part.segments]
        jobs = np.repeat([layout.row_of[s.job] for s in segments], [s.size for s in segments])
        return table.take(np.lexsort((table["run"].to_numpy(), jobs))).to_pandas()

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """Means, deviations, standard errors and 95% intervals, for each job that has runs."""
        pieces = []
        for part in self._parts:
            table, sizes = part.read(self.metrics), np.array([s.size for s in part.segments])
            piece = {"job": [segment.job for segment in part.segments], "runs": sizes}
            for metric in self.metrics:
                moments = segment_moments(table[metric].to_numpy(), sizes)
                piece[f"{metric}_mean"], piece[f"{metric}_squares"] = moments
            pieces.append(pd.DataFrame(piece))
        return self._labelled(pieces, [], self.metrics)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """As `summary`, at each recorded `time`."""
        pieces = [part.read_curves().to_pandas() for part in self._parts]
        columns = pieces[0].columns if pieces else []
        metrics = [name.removesuffix("_mean") for name in columns if name.endswith("_mean")]
        return self._labelled(pieces, ["time"], metrics)

    def pull_shares(self, instance: str, problem: str) -> dict[str, np.ndarray]:
        """Each variant's share of its pulls on each arm, in one instance and problem."""
        jobs = self._jobs[(self._jobs["instance"] == instance) & (self._jobs["problem"] == problem)]
        variants, totals = dict(zip(jobs["job"], jobs["variant"], strict=True)), dict[str, Any]()
        for part in self._parts:
            if not any(segment.job in variants for segment in part.segments):
                continue
            pulls, row = part.read(["pulls"])["pulls"].combine_chunks(), 0
            for segment in part.segments:
                if variant := variants.get(segment.job):
                    own = pulls.slice(row, segment.size).flatten().to_numpy()
                    totals[variant] = totals.get(variant, 0) + own.reshape(segment.size, -1).sum(0)
                row += segment.size
        return {variant: total / total.sum() for variant, total in totals.items()}

    @functools.cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The headline metric for each group of instances, problem and variant, the best first."""
        return leaderboard(self.summary, self.manifest["headline"], self.baseline)

    @functools.cached_property
    def bounds(self) -> pd.DataFrame:
        return self.folder.read_table(self.folder.bounds).to_pandas()

    @functools.cached_property
    def missing(self) -> pd.DataFrame:
        """The jobs that lack runs, with the number `missing`."""
        wanted = self.manifest["runs"]
        held = [
            sum(max(min(s.stop, wanted) - s.start, 0) for s in self._stored.get(job, ()))
            for job in self._layout.row_of
        ]
        jobs = self._jobs[["instance", "problem", "variant"]].assign(
            missing=wanted - np.array(held)
        )
        return jobs[jobs["missing"] > 0].reset_index(drop=True)

    @property
    def shortfall(self) -> str:
        """What is missing, in words; empty if nothing is."""
        if self.missing.empty:
            return ""
        counts = self.missing.groupby("variant", sort=False)["missing"].sum()
        listed = ", ".join(f"{count:,} of {name!r}" for name, count in counts.head(5).items())
        return (
            f"Incomplete: {counts.sum():,} of {len(self._jobs) * self.manifest['runs']:,} runs are "
            f"missing ({listed}{', ...' * (len(counts) > 5)}). Run the suite again to resume it."
        )

    def _labelled(
        self, pieces: list[pd.DataFrame], keys: list[str], metrics: list[str]
    ) -> pd.DataFrame:
        if not pieces:
            moments = [f"{metric}_{name}" for metric in metrics for name in ("mean", "squares")]
            empty = pd.DataFrame(columns=["job", *keys, "runs", *moments], dtype=float)
            pieces = [empty.astype({"job": str, "runs": int})]
        merged = merge_moments(pd.concat(pieces, ignore_index=True), ["job", *keys], metrics)
        rates = [name for name, (dtype, _) in self.manifest["columns"].items() if dtype == "bool"]
        table = self._jobs.merge(with_intervals(merged, metrics, rates), on="job")
        return table.drop(columns="job")
