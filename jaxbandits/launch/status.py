"""How far a results folder has come. Needs no JAX."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Segment
from jaxbandits.store.parts import list_parts, missing_runs, stored_runs
from jaxbandits.store.presence import running_shards
from jaxbandits.store.shards import Shard, read_division


def status(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each shard, with its `runs`, how many are `done` and `missing`, and its `state`.

    The shards are those of the latest `run` or `submit`; a run without any is the shard 0/1. It
    writes nothing, and asks no scheduler. It watches for up to 4 seconds to see which are running.
    """
    opened = Folder(Path(folder))
    runs, jobs = opened.read_manifest()["runs"], opened.read_table(opened.jobs)["job"].to_pylist()
    division = read_division(opened) or [[Segment(job, 0, runs) for job in jobs]]
    shards = {str(Shard(number, len(division))): own for number, own in enumerate(division)}
    stored = stored_runs(parts := list_parts(opened))
    running = running_shards(opened, [one for one in shards if missing_runs(stored, shards[one])])
    # Again, so that a writer that has ended meanwhile shows as done, and not as stopped.
    stored, rows = stored_runs(list_parts(opened, parts)), []
    for shard, own in shards.items():
        wanted, missing = _size(own), _size(missing_runs(stored, own))
        idle = "stopped" if missing < wanted else "not started"
        state = "done" if not missing else "running" if shard in running else idle
        rows.append((shard, wanted, wanted - missing, missing, state))
    return pd.DataFrame(rows, columns=["shard", "runs", "done", "missing", "state"])


def _size(segments: Sequence[Segment]) -> int:
    return sum(segment.size for segment in segments)
