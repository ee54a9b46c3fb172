"""Which runs belong to which shard, as the folder records it, and which shards fall short."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from jaxbandits.errors import InputError
from jaxbandits.store.files import UNREADABLE, read_parquet, write_parquet
from jaxbandits.store.folder import Folder
from jaxbandits.store.layout import Segment
from jaxbandits.store.parts import missing_runs

# Each shard's runs.
Division = Sequence[Sequence[Segment]]

_MOST_LISTED = 12


class Shard(NamedTuple):
    number: int
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


def fingerprint(division: Division) -> str:
    """Shards with the same fingerprint and different numbers share no run."""
    return hashlib.sha256(json.dumps(division).encode()).hexdigest()[:12]


def write_division(folder: Folder, division: Division) -> None:
    if len(division) == 1:
        folder.shards.unlink(missing_ok=True)
        return
    segment = pa.struct([("job", pa.string()), ("start", pa.int64()), ("stop", pa.int64())])
    write_parquet(folder.shards, pa.table({"segments": pa.array(division, pa.list_(segment))}))


def read_division(folder: Folder) -> Division:
    """The latest division into shards; empty if there is none. No result depends on it."""
    try:
        shards = read_parquet(folder.shards)["segments"].to_pylist()
    except (*UNREADABLE, InputError):
        return []
    return [[Segment(**segment) for segment in shard] for shard in shards]


def how_to_finish(folder: Folder, stored: Mapping[str, list[Segment]]) -> str:
    """What to do about missing runs, naming the shards that they belong to."""
    division = read_division(folder)
    short = [number for number, own in enumerate(division) if missing_runs(stored, own)]
    if not short:
        return "Run the suite again to resume it."
    if len(short) == 1:
        return (
            f"Shard {short[0]} of {len(division)} is missing or unfinished; "
            f"--shard {Shard(short[0], len(division))} resumes it."
        )
    return (
        f"Shards {_ranges(short)} of {len(division)} are missing or unfinished; "
        "run or submit them again to resume."
    )


def _ranges(numbers: list[int]) -> str:
    words: list[str] = []
    for _, pairs in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        row = [str(number) for _, number in pairs]
        words += row if len(row) < 3 else [f"{row[0]}-{row[-1]}"]
    return ", ".join(words[:_MOST_LISTED] + ["..."] * (len(words) > _MOST_LISTED))
