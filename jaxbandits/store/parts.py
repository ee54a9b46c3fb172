"""The Parquet files of `runs/`. Each lists in its own footer which runs it holds."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from jaxbandits.errors import InputError
from jaxbandits.store.files import read_parquet, write_parquet
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Layout, Segment
from jaxbandits.store.moments import segment_moments

_FOOTER = b"jaxbandits"
# A part is closed at this size or age: a kill loses little, and a big suite makes few files.
_PART_ROWS, _PART_BYTES, _PART_SECONDS = 250_000, 2**26, 60.0


@dataclass(frozen=True)
class Part:
    path: Path
    curves_path: Path
    segments: list[Segment]
    stamp: str

    def read(self, columns: list[str] | None = None) -> pa.Table:
        try:
            return read_parquet(self.path, columns).replace_schema_metadata()
        except (OSError, pa.ArrowException):
            raise _damaged(self.path, self.path) from None

    def read_curves(self) -> pa.Table:
        try:
            curves = read_parquet(self.curves_path)
        except (OSError, pa.ArrowException):
            raise _damaged(self.curves_path, self.path) from None
        # Jobs that were set aside leave their curves behind.
        jobs = pa.array([segment.job for segment in self.segments])
        return curves.filter(pc.is_in(curves["job"], jobs))


def _damaged(path: Path, part: Path) -> InputError:
    return InputError(
        f"{path}: is missing, damaged or not written by jaxbandits; move {part} out of the "
        "folder, and run the suite again to replace its runs"
    )


def list_parts(folder: Folder) -> list[Part]:
    parts = []
    for path in sorted(folder.runs.glob("[!._]*")):
        try:
            metadata = pq.read_metadata(path)
            footer = json.loads(metadata.metadata[_FOOTER])
            segments = [Segment(*segment) for segment in footer["segments"]]
        except (OSError, pa.ArrowException, KeyError, TypeError, ValueError):
            raise _damaged(path, path) from None
        if metadata.num_rows != sum(segment.size for segment in segments):
            raise _damaged(path, path)
        parts.append(Part(path, folder.curve_parts / path.name, segments, footer["stamp"]))
    return parts


def stored_runs(parts: Sequence[Part]) -> dict[str, list[Segment]]:
    """Each job's segments, in order. No run may be there twice."""
    stored: dict[str, list[Segment]] = {}
    holder = None
    for segment, path in sorted(
        (segment, part.path) for part in parts for segment in part.segments
    ):
        earlier = stored.setdefault(segment.job, [])
        if earlier and earlier[-1].stop > segment.start:
            raise InputError(f"{path} and {holder} hold the same runs; move one out of the folder")
        earlier.append(segment)
        holder = path
    return stored


def write_part(path: Path, layout: Layout, segments: Sequence[Segment], results: pa.Table) -> None:
    footer = json.dumps({"segments": segments, "stamp": layout.stamp(segments)})
    write_parquet(path, layout.rows(segments, results).replace_schema_metadata({_FOOTER: footer}))


def curve_moments(
    segments: Sequence[Segment], times: np.ndarray, curves: dict[str, np.ndarray]
) -> pa.Table:
    """One row for each segment and time. Runs' own curves would dwarf the rest of the results."""
    sizes = np.array([segment.size for segment in segments])
    each = np.repeat(np.arange(len(segments)), len(times))
    columns = {
        "job": pa.array([segment.job for segment in segments]).take(each),
        "time": np.tile(times, len(segments)),
        "runs": sizes[each],
    }
    for name, values in curves.items():
        means, squares = segment_moments(values, sizes)
        columns |= {f"{name}_mean": means.T.ravel(), f"{name}_squares": squares.T.ravel()}
    return pa.table(columns)


class PartWriter:
    """Gathers finished runs, and writes them out a part at a time."""

    def __init__(self, folder: Folder, layout: Layout):
        self.folder, self.layout = folder, layout
        self.waiting: list[tuple[Sequence[Segment], pa.Table, pa.Table]] = []
        self.rows = self.bytes = 0
        self.opened = time.monotonic()

    def add(self, segments: Sequence[Segment], results: pa.Table, curves: pa.Table) -> None:
        self.waiting.append((segments, results, curves))
        self.rows += len(results)
        self.bytes += results.nbytes + curves.nbytes
        old = time.monotonic() - self.opened > _PART_SECONDS
        if old or self.rows >= _PART_ROWS or self.bytes >= _PART_BYTES:
            self.flush()

    def flush(self) -> None:
        # Taken first: an interruption may lose these runs, but must not let them be written twice.
        waiting, self.waiting = self.waiting, []
        self.rows, self.bytes, self.opened = 0, 0, time.monotonic()
        if not waiting:
            return
        pieces, results, curves = zip(*waiting, strict=True)
        segments: list[Segment] = []
        for segment in (segment for piece in pieces for segment in piece):
            if segments and (segments[-1].job, segments[-1].stop) == (segment.job, segment.start):
                segment = segment._replace(start=segments.pop().start)
            segments.append(segment)
        name = f"part-{time.time_ns():x}-{uuid.uuid4().hex[:8]}.parquet"
        # The part comes last: until it is there, its curves count for nothing.
        write_parquet(self.folder.curve_parts / name, pa.concat_tables(curves))
        write_part(self.folder.runs / name, self.layout, segments, pa.concat_tables(results))
