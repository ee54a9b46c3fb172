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

from jaxbandits.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
# What reading raises if a file is missing or damaged, or lacks a column.
UNREADABLE = (OSError, pa.ArrowException, KeyError)


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Gives a full disk, or a folder that is read-only, its cause and its fix."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*_NO_ROOM, *_NOT_ALLOWED):
            raise
        cause = f"{folder}: cannot be written ({os.strerror(error.errno)})"
        if error.errno in _NOT_ALLOWED:
            raise InputError(
                f"{cause}; make it writable, or use a folder of your own, such as a copy of it"
            ) from None
        raise OSError(
            f"{cause}; what is stored is whole, so make room and run the command again"
        ) from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """What may not be read is neither missing nor damaged."""
    try:
        yield
    except PermissionError:
        raise InputError(
            f"{path}: cannot be read (Permission denied); ask its owner for access"
        ) from None


def discard(path: Path) -> None:
    """Tidies up, without hiding the error that may have led here."""
    with contextlib.suppress(OSError):
        path.unlink()


@contextlib.contextmanager
def replacing(path: Path, staging: Path | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block has succeeded.

    It lies beside `path`, or in the folder `staging`, which is on the same file system.
    """
    unfinished = (staging or path.parent) / f".{uuid.uuid4().hex}.unfinished"
    with writing_to(path.parent):
        try:
            for folder in {path.parent, unfinished.parent}:
                folder.mkdir(parents=True, exist_ok=True)
            yield unfinished
            # Every shard writes the same tables, and on NFS replacing a file fails its readers.
            if path.is_file() and filecmp.cmp(path, unfinished, shallow=False):
                return
            with unfinished.open("rb+") as stream:
                os.fsync(stream.fileno())
            unfinished.replace(path)
        finally:
            discard(unfinished)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as target:
        # A suite is named after its file, whose name need not be UTF-8.
        target.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_parquet(path: Path, table: pa.Table, staging: Path | None = None) -> None:
    with replacing(path, staging) as target, target.open("wb") as stream:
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
    with reading(path), pa.OSFile(os.fsencode(path)) as stream:
        yield pq.ParquetFile(stream, page_checksum_verification=True)
