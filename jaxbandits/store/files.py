"""Writing a file whole or not at all, and reading Parquet back."""

import contextlib
import errno
import filecmp
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What reading raises if a file is missing or damaged, or lacks a column.
UNREADABLE = (OSError, pa.ArrowException, KeyError)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block has succeeded."""
    # Parquet readers skip names that begin with a dot.
    unfinished = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield unfinished
        # Every shard writes the same tables, and on NFS replacing a file fails its readers.
        if path.is_file() and filecmp.cmp(path, unfinished, shallow=False):
            return
        with unfinished.open("rb+") as stream:
            os.fsync(stream.fileno())
        unfinished.replace(path)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise no_room(error, path.parent) from None
    finally:
        unfinished.unlink(missing_ok=True)


def no_room(error: OSError, folder: Path) -> OSError:
    cause = f"{folder}: cannot be written ({os.strerror(error.errno or errno.ENOSPC)})"
    return OSError(f"{cause}; what is stored is whole, so make room and run the command again")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as target:
        # A suite is named after its file, whose name need not be UTF-8.
        target.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_parquet(path: Path, table: pa.Table) -> None:
    with replacing(path) as target, target.open("wb") as stream:
        pq.write_table(table, stream, compression="zstd", write_page_checksum=True)


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    with _opened(path) as file:
        table = file.read(columns, use_threads=False)
    return table if columns is None else table.select(columns)  # `read` skips missing ones


def read_footer(path: Path) -> pq.FileMetaData:
    with _opened(path) as file:
        return file.metadata


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    # Given a name, pyarrow would take a missing file's for a URL, and fail on one not in UTF-8.
    with pa.OSFile(os.fsencode(path)) as stream:
        yield pq.ParquetFile(stream, page_checksum_verification=True)
