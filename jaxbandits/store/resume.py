"""Running a suite into a folder that already has results: what is reused, and what is refused."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from jaxbandits.errors import InputError
from jaxbandits.store import presence
from jaxbandits.store.adoption import adopt, fits
from jaxbandits.store.files import discard, write_parquet, writing_to
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Layout
from jaxbandits.store.parts import Part, list_parts, stored_runs
from jaxbandits.store.shards import Division, Shard, write_division
from jaxbandits.store.writer import claims, drop_stray_curves

# What killed processes leave behind is removed at this age, in seconds. Marks of presence wait
# longer, since a job that is only suspended needs its own.
_LITTER = {".*.unfinished": 600, "*/.*.unfinished": 600, ".staging/*": 600}
_LITTER |= {".writers/*": 7 * 86_400}
# Version 0.3 left these among the parts, where other programs would read them.
_AMONG_PARTS = ("runs/.*.claim", "runs/.*.unfinished", "curve-parts/.*.unfinished")


class Tenancy:
    """One suite's use of a folder, which any number of its shards may share.

    Making one checks that the suite may write there, and changes nothing.
    """

    def __init__(self, folder: Folder, layout: Layout, manifest: dict[str, Any], set_aside: bool):
        self.folder, self.layout, self.manifest = folder, layout, manifest
        self._set_aside = set_aside
        self._look()

    def _look(self) -> None:
        self.parts = _inspect(self.folder, self.layout, self.manifest, self._set_aside)
        self._parts_fit = all(fits(part, self.layout) for part in self.parts)

    def _is_settled(self) -> bool:
        return self._parts_fit and holds_suite(self.folder, self.layout)

    @contextlib.contextmanager
    def begin(
        self, bounds: pa.Table, division: Division, shard: Shard, tell: Callable[[str], None]
    ) -> Iterator[Path]:
        """As `prepare`, and yields this writer's mark of presence, which keeps other suites out."""
        with contextlib.ExitStack() as stack:
            with self._prepared(bounds, division, tell):
                mark = stack.enter_context(presence.writing(self.folder, str(shard)))
            self.parts = list_parts(self.folder, self.parts)
            yield mark

    def prepare(self, bounds: pa.Table, division: Division, tell: Callable[[str], None]) -> None:
        """Creates the folder, or brings it in line with the suite."""
        with self._prepared(bounds, division, tell):
            pass

    @contextlib.contextmanager
    def _prepared(
        self, bounds: pa.Table, division: Division, tell: Callable[[str], None]
    ) -> Iterator[None]:
        folder = self.folder
        with contextlib.ExitStack() as stack:
            with _refusing_unwritable(folder):
                for own in (folder.writers, folder.staging):
                    own.mkdir(parents=True, exist_ok=True)
            stack.enter_context(writing_to(folder.path))
            # Ages are told by the clock that stamps the files.
            now = stack.enter_context(presence.turn(folder)).stat().st_mtime
            # Another shard may have done this since the first look.
            if not self._is_settled():
                self._look()
            if changing := not self._is_settled():
                self._take_over(tell)
            before = folder.read_manifest() if folder.manifest.exists() else {}
            if changing or before.get("runs") != self.manifest["runs"]:
                folder.forget_report()
            folder.write_manifest(self.manifest | {"timings": before.get("timings", [])})
            write_parquet(folder.jobs, self.layout.jobs)
            write_parquet(folder.bounds, bounds)
            write_division(folder, division)
            yield
        _sweep(folder, now)

    def _take_over(self, tell: Callable[[str], None]) -> None:
        # Without its mark and its claim, a writer that was only held up can add nothing more.
        presence.dismiss_writers(self.folder)
        for claim in [*claims(self.folder), *_left_among_parts(self.folder)]:
            claim.unlink(missing_ok=True)
        if list_parts(self.folder, self.parts) != self.parts:
            self._look()
        if copy := adopt(self.folder, self.layout, self.parts):
            tell(f"earlier results are set aside in {copy}")
        self.parts = [part for part in self.parts if fits(part, self.layout)]

    def note(self, timing: dict[str, Any]) -> None:
        """Adds to the manifest what this process did, and on what."""
        timing = timing | {key: self.manifest[key] for key in ("versions", "devices")}
        with presence.turn(self.folder):
            manifest = self.folder.read_manifest()
            self.folder.write_manifest(manifest | {"timings": [*manifest["timings"], timing]})


def holds_suite(folder: Folder, layout: Layout) -> bool:
    """Whether the folder was last prepared for these jobs, with these labels."""
    try:
        return folder.read_table(folder.jobs).equals(layout.jobs)
    except InputError:
        return False


def _inspect(
    folder: Folder, layout: Layout, manifest: dict[str, Any], set_aside: bool
) -> list[Part]:
    """The folder's parts, if this suite may write there."""
    ours = (folder.runs, folder.curve_parts, folder.jobs, folder.bounds, folder.shards)
    taken = None
    with _refusing_unwritable(folder), contextlib.suppress(FileNotFoundError):
        if any(folder.path.iterdir()):
            taken = next(filter(Path.exists, (*ours, *folder.derived)), None)
    # The manifest is written first, so it is looked for last.
    if not folder.manifest.exists():
        if taken:
            raise InputError(
                f"{folder.path}: has {taken.relative_to(folder.path)} but no manifest.json, so it "
                "is not a results folder; choose another with --out"
            )
        return []
    before, parts = folder.read_manifest(), list_parts(folder)
    for part in parts:
        part.check_curves()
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


@contextlib.contextmanager
def _refusing_unwritable(folder: Folder) -> Iterator[None]:
    """Short of a full disk, whatever keeps a folder from being made is a mistake in its name."""
    try:
        with writing_to(folder.path):
            yield
    except OSError as error:
        if error.errno is None:
            raise
        raise InputError(
            f"{folder.path}: cannot be written ({error.strerror}); choose another folder with --out"
        ) from None


def _left_among_parts(folder: Folder) -> list[Path]:
    return [path for pattern in _AMONG_PARTS for path in folder.path.glob(pattern)]


def _sweep(folder: Folder, now: float) -> None:
    for path in _left_among_parts(folder):
        discard(path)
    with contextlib.suppress(OSError):
        drop_stray_curves(folder)
    for pattern, age in _LITTER.items():
        for path in folder.path.glob(pattern):
            with contextlib.suppress(OSError):
                if now - path.stat().st_mtime > age:
                    path.unlink()
