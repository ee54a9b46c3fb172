"""Who is writing to a folder, told by heartbeats, since shared file systems may lack locks.

Each process touches an empty file of its own. One that falls silent is taken for dead and its file
is removed, so nothing stays stuck after a node fails.
"""

import contextlib
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from jaxbandits.errors import InputError
from jaxbandits.store.folder import Folder

_BEAT_SECONDS, _SILENT_SECONDS = 1.0, 10.0
_TURN, _WRITER = "turn", "writer"


@contextlib.contextmanager
def _beating(folder: Folder, kind: str) -> Iterator[Path]:
    path, stop = folder.writers / f"{kind}.{uuid.uuid4().hex}", threading.Event()

    def beat() -> None:
        while not stop.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(path)

    try:
        path.touch()
        threading.Thread(target=beat, daemon=True).start()
        yield path
    finally:
        stop.set()
        path.unlink(missing_ok=True)


def _beats(folder: Folder, kind: str) -> dict[Path, float]:
    """Each file's last beat, by the file system's clock."""
    beats = {}
    for path in folder.writers.glob(f"{kind}.*"):
        # NFS may answer `stat` from its cache, but not `open`.
        with contextlib.suppress(OSError), path.open("rb") as stream:
            beats[path] = os.fstat(stream.fileno()).st_mtime
    return beats


def _living(folder: Folder, kind: str, own: Path) -> dict[Path, float]:
    """The others' beats, once the silent are removed. `own` tells the time, as nodes disagree."""
    now, living = own.stat().st_mtime, {}
    for path, beat in _beats(folder, kind).items():
        if now - beat > _SILENT_SECONDS:
            path.unlink(missing_ok=True)
        elif path != own:
            living[path] = beat
    return living


@contextlib.contextmanager
def turn(folder: Folder) -> Iterator[Path]:
    """Waits to be the only one that changes the manifest and the tables beside it.

    Each announces itself before it looks for others, so of any two at least one sees the other.
    """
    pause = 0.02
    while True:
        with _beating(folder, _TURN) as own:
            if not (others := _living(folder, _TURN, own)):
                yield own
                return
        time.sleep(random.SystemRandom().uniform(0, pause))
        pause = min(2 * pause, float(len(others)))


def writing(folder: Folder, shard: str) -> contextlib.AbstractContextManager[Path]:
    """Marks this process as a writer of a shard, `I/N`. It may add runs while the mark is there."""
    return _beating(folder, f"{_WRITER}.{shard.replace('/', '-')}")


def dismiss_writers(folder: Folder, own_turn: Path) -> None:
    """Removes the marks of dead writers, and refuses if any is alive."""
    first = living = _living(folder, _WRITER, own_turn)
    while living:
        if any(first.get(path) != beat for path, beat in living.items()):
            raise InputError(
                f"{folder.path}: another run is writing a different suite here; wait for it, or "
                "choose another folder with --out"
            )
        time.sleep(_BEAT_SECONDS / 4)
        living = _living(folder, _WRITER, own_turn)


def running_shards(folder: Folder) -> set[str]:
    """The shards, as `I/N`, that have had a writer in the last few seconds."""
    beats, now = _beats(folder, _WRITER), time.time()
    recent = (path for path, beat in beats.items() if now - beat <= _SILENT_SECONDS)
    return {path.name.split(".")[1].replace("-", "/") for path in recent}
