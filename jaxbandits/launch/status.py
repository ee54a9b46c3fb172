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
    writes nothing, and asks no scheduler.
    """
    opened = Folder(Path(folder))
    runs, jobs = opened.read_manifest()["runs"], opened.read_table(opened.jobs)["job"].to_pylist()
    division = read_division(opened) or [[Segment(job, 0, runs) for job in jobs]]
    # Writers first: one that ends in between then shows as done, and not as stopped.
    running, stored = running_shards(opened), stored_runs(list_parts(opened))
    rows = []
    for number, own in enumerate(division):
        shard = str(Shard(number, len(division)))
        wanted, missing = _size(own), _size(missing_runs(stored, own))
        idle = "stopped" if missing < wanted else "not started"
        state = "done" if not missing else "running" if shard in running else idle
        rows.append((shard, wanted, wanted - missing, missing, state))
    return pd.DataFrame(rows, columns=["shard", "runs", "done", "missing", "state"])


def _size(segments: Sequence[Segment]) -> int:
    return sum(segment.size for segment in segments)
