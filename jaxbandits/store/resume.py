"""Running a suite into a folder that already has results: what is reused, and what is refused."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from jaxbandits.errors import InputError
from jaxbandits.store.files import replacing
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Layout, Segment
from jaxbandits.store.parts import Part, list_parts, stored_runs, write_part


def inspect(
    folder: Folder, layout: Layout, manifest: dict[str, Any], set_aside: bool
) -> list[Part]:
    """The folder's parts, if this suite may write there. Changes nothing."""
    if not folder.manifest.exists():
        ours = (folder.runs, folder.curve_parts, folder.jobs, folder.bounds, *folder.derived)
        if taken := next((path for path in ours if path.exists()), None):
            raise InputError(
                f"{folder.path}: has {taken.name} but no manifest.json, so it is not a results "
                "folder; choose another with --out"
            )
        return []
    before, parts = folder.read_manifest(), list_parts(folder)
    for part in parts:
        part.read_curves()
    foreign = {job for job in stored_runs(parts) if job not in layout.row_of}
    if foreign and not set_aside:
        raise InputError(
            f"{folder.path}: holds results that this suite would not give: "
            f"{_difference(folder, foreign, before, manifest)}. Choose another folder with --out, "
            "or pass --set-aside to move those results to a subfolder and reuse the rest."
        )
    return parts


def _difference(
    folder: Folder, foreign: set[str], before: dict[str, Any], now: dict[str, Any]
) -> str:
    for key in ("setting", "seed", "record", "revision"):
        if before.get(key) != now[key]:
            name = "the revision of jaxbandits' methods" if key == "revision" else key
            return f"{name} was {before.get(key)!r} and is now {now[key]!r}"
    for name, content in now["data_hashes"].items():
        if before["data_hashes"].get(name, content) != content:
            return f"the data file {name!r} has changed"
    with contextlib.suppress(InputError):
        jobs = folder.read_table(folder.jobs).select(["job", "variant", "instance", "problem"])
        for job in jobs.to_pylist():
            if job["job"] in foreign:
                problem = f" at {job['problem']}" if job["problem"] else ""
                more = f", and {len(foreign) - 1:,} more like it" if len(foreign) > 1 else ""
                return (
                    f"{job['variant']!r} on {job['instance']!r}{problem}{more}, whose policy, "
                    "instance or problem has since been changed or removed"
                )
    return "they belong to another suite"


def missing_runs(parts: list[Part], jobs: list[str], runs: int) -> list[Segment]:
    stored, missing = stored_runs(parts), []
    for job in jobs:
        start = 0
        for held in [*stored.get(job, []), Segment(job, runs, runs)]:
            if start < (stop := min(held.start, runs)):
                missing.append(Segment(job, start, stop))
            start = max(start, held.stop)
    return missing


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Creates the folder, and keeps other runs out of it."""
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.path / ".lock", timeout=0)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder.path}: another run is writing here; wait for it") from None
    except OSError as error:
        raise InputError(
            f"{folder.path}: cannot be written ({error.strerror}); choose another folder with --out"
        ) from None
    try:
        for unfinished in [
            *folder.path.glob(".*.unfinished"),
            *folder.path.glob("*/.*.unfinished"),
        ]:
            unfinished.unlink()
        yield
    finally:
        lock.release()


def adopt(folder: Folder, layout: Layout, parts: list[Part]) -> Path | None:
    """Gives the parts this suite's columns and labels, after copying away what it cannot use.

    Returns where the copy is. Each step replaces one file, and a later call finishes the rest.
    """
    mixed = [part for part in parts if any(s.job not in layout.row_of for s in part.segments)]
    copy = _copy_away(folder, mixed) if mixed else None
    for part in parts:
        ours = [segment.job in layout.row_of for segment in part.segments]
        kept = [segment for segment, keep in zip(part.segments, ours, strict=True) if keep]
        if not kept:
            part.path.unlink()
            part.curves_path.unlink(missing_ok=True)
        elif not all(ours) or layout.stamp(kept) != part.stamp:
            rows = np.repeat(ours, [segment.size for segment in part.segments])
            write_part(part.path, layout, kept, part.read(layout.results.names).filter(rows))
    return copy


def _copy_away(folder: Folder, parts: list[Part]) -> Path:
    """Makes a results folder of its own from these parts and the old manifest."""
    shelf = folder.path / "set-aside"
    shelf.mkdir(exist_ok=True)
    copy = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=shelf))
    shutil.copymode(shelf, copy)
    files = [folder.manifest, folder.jobs, folder.bounds]
    files += [path for part in parts for path in (part.path, part.curves_path)]
    for file in filter(Path.exists, files):
        with replacing(copy / file.relative_to(folder.path)) as target:
            shutil.copyfile(file, target)
    return copy
