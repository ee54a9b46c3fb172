"""Who is writing to a folder, told by heartbeats, since shared file systems may lack locks.

Each process touches an empty file of its own. One that falls silent is taken for dead and its file
is removed, so nothing stays stuck after a node fails. Nodes and file servers disagree about the
time, so a beat is only ever compared with the same file's earlier one.
"""

import contextlib
import os
import random
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from jaxbandits.errors import InputError
from jaxbandits.store.files import discard, writing_to
from jaxbandits.store.folder import Folder

_BEAT_SECONDS, _SILENT_SECONDS = 1.0, 10.0
# How often to look for a beat, and for how long where only a status depends on it.
_LOOK_SECONDS, _GLANCE_SECONDS = 0.1, 4.0
_TURN, _WRITER = "turn", "writer"


@contextlib.contextmanager
def _beating(folder: Folder, kind: str) -> Iterator[Path]:
    path, stop = folder.writers / f"{kind}.{uuid.uuid4().hex}", threading.Event()

    def beat() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(path)

    try:
        with writing_to(folder.path):
            path.touch()
        threading.Thread(target=beat, daemon=True).start()
        yield path
    finally:
        stop.set()
        discard(path)


def _beats(folder: Folder, kind: str) -> dict[Path, float]:
    """Each file's last beat, by the file system's clock."""
    beats = {}
    for path in folder.writers.glob(f"{kind}.*"):
        # NFS may answer `stat` from its cache, but not `open`.
        with contextlib.suppress(OSError), path.open("rb") as stream:
            beats[path] = os.fstat(stream.fileno()).st_mtime
    return beats


class _Watch:
    """Follows the files of one kind from look to look."""

    def __init__(self, folder: Folder, kind: str):
        self._folder, self._kind = folder, kind
        self._first_seen: dict[tuple[Path, float], float] = {}

    def living(self) -> dict[Path, float]:
        """The files' beats, once those that have long been the same are removed."""
        now, beats = time.monotonic(), _beats(self._folder, self._kind)
        seen = {one: self._first_seen.get(one, time.monotonic()) for one in beats.items()}
        self._first_seen = seen
        for (path, _), since in seen.items():
            if now - since > _SILENT_SECONDS:
                with writing_to(path.parent):
                    path.unlink(missing_ok=True)
                del beats[path]
        return beats


@contextlib.contextmanager
def turn(folder: Folder) -> Iterator[Path]:
    """Waits to be the only one that changes the manifest and the tables beside it.

    Each announces itself before it looks for others, so of any two at least one sees the other.
    """
    pause, watch = 0.02, _Watch(folder, _TURN)
    while True:
        with _beating(folder, _TURN) as own:
            if not (others := watch.living().keys() - {own}):
                yield own
                return
        time.sleep(random.SystemRandom().uniform(0, pause))
        pause = min(2 * pause, float(len(others)))


def writing(folder: Folder, shard: str) -> contextlib.AbstractContextManager[Path]:
    """Marks this process as a writer of a shard, `I/N`. It may add runs while the mark is there."""
    return _beating(folder, f"{_WRITER}.{shard.replace('/', '-')}")


def dismiss_writers(folder: Folder) -> None:
    """Removes the marks of dead writers, and refuses if any is alive."""
    watch = _Watch(folder, _WRITER)
    first = living = watch.living()
    while living:
        if living.items() - first.items():
            raise InputError(
                f"{folder.path}: another run is writing a different suite here; wait for it, or "
                "choose another folder with --out"
            )
        time.sleep(_LOOK_SECONDS)
        living = watch.living()


def running_shards(folder: Folder, shards: Collection[str]) -> set[str]:
    """Those of the shards, as `I/N`, whose writer is seen to beat. It changes nothing."""

    def shard(path: Path) -> str:
        return path.name.split(".")[1].replace("-", "/")

    first = beats = _beats(folder, _WRITER)
    silent, running, end = set(shards), set[str](), time.monotonic() + _GLANCE_SECONDS
    while silent.intersection(map(shard, beats)) and time.monotonic() < end:
        time.sleep(_LOOK_SECONDS)
        beats = _beats(folder, _WRITER)
        running |= silent.intersection(shard(path) for path, _ in beats.items() - first.items())
        silent -= running
    return running
