"""Reading a table of data as people save it: CSV with any usual separator, or Parquet."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jaxbandits.errors import InputError
from jaxbandits.suite.sources.numerals import Numerals
from jaxbandits.validation import LARGEST

# Parquet can pack more rows into a small file than memory holds.
MAX_FILE_BYTES, MAX_PARQUET_ROWS = 2**30, 10**8
_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_DOUBT = (
    "may have a decimal mark or a thousands mark; save it without thousands marks, and with more "
    "or fewer than three decimals"
)


@dataclass(frozen=True)
class DataTable:
    """Some columns of a file. The index holds the row numbers that a spreadsheet would show."""

    path: Path
    cells: pd.DataFrame
    separator: str | None
    labels: Sequence[str]  # the columns that hold no numbers

    def refuse(self, wrong: "pd.Series[bool] | np.ndarray", column: str, cause: str) -> None:
        """Raises an error for the first row that is `wrong`, if there is one."""
        if np.any(wrong):
            row = self.cells.index[np.argmax(wrong)]
            value = str(self.cells.at[row, column])
            raise InputError(f"{self.path}, row {row}, column {column!r}: {value!r} {cause}")

    def refuse_look_alikes(self, column: str, what: str, other_fix: str = "") -> None:
        """Names that differ only in letter case or Unicode form are most likely one name."""
        labels, spellings = self.text(column), dict[str, str]()
        for label in pd.unique(labels):
            first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
            if first != label:
                cause = f"looks like the {what} {first!r}; spell them alike{other_fix}"
                self.refuse(labels == label, column, cause)

    def text(self, column: str) -> np.ndarray:
        # Rows then share one string for each label, which saves most of a large file's memory.
        codes, labels = pd.factorize(self.cells[column].astype("string").fillna("").str.strip())
        labels = labels.to_numpy(object)
        self.refuse((labels == "")[codes], column, "is empty; fill it in or remove the row")
        return labels[codes]

    def numbers(
        self, column: str, *, may_be_missing: bool = False, whole: bool = False
    ) -> np.ndarray:
        """A column as finite floats, with NaN for what is missing.

        `whole` says that they are counts.
        """
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.to_numpy(float, na_value=np.nan)
        else:
            numbers = self._parse(column, whole)
        self.refuse(np.abs(numbers) > LARGEST, column, "is too large")
        if not may_be_missing:
            self.refuse(np.isnan(numbers), column, "is not a number; fill it in or remove the row")
        return numbers

    def _parse(self, column: str, whole: bool) -> np.ndarray:
        numerals = Numerals(self.cells[column])
        marks, marked = numerals.decimal_marks(), numerals.having(".") | numerals.having(",")
        if not marks and marked.any():
            marks = self._likely_marks(numerals, whole)
            self.refuse(marked & (len(marks) != 1), column, _DOUBT)
        decimal = "," if marks == {","} else "."
        self.refuse(numerals.misgrouped(decimal), column, _DOUBT)
        numbers, unreadable = numerals.values(decimal)
        self.refuse(unreadable | (numerals.percent & whole), column, "is not a number")
        if numerals.percent.any():
            cause = "has no % sign, and other rows do; write them alike"
            self.refuse(~numerals.percent & (np.abs(numbers) > 0), column, cause)
        return numbers

    def _likely_marks(self, own: Numerals, whole: bool) -> set[str]:
        """For a column in which every mark could be either, as in 1,250.

        Columns may have been formatted apart, so only a count is ever taken for thousands here.
        """
        columns = self.cells.columns.difference(self.labels) if self.separator else ()
        shown = {mark for one in columns for mark in Numerals(self.cells[one]).decimal_marks()}
        if whole:
            return shown or {";": {","}, ",": {"."}}.get(self.separator or ",", set())
        marks = {mark for mark in ".," if own.having(mark).any()}
        if self.separator != ";":
            return marks if marks == (shown or {"."}) else set()
        throughout = {","} if (own.having(",") | own.missing).all() else set()
        return marks if marks == (shown or throughout) else set()


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is above the limit of {MAX_FILE_BYTES >> 30} GiB")


def read_table(
    source: Path | pd.DataFrame,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> DataTable:
    """The named columns, and those of the `optional` ones that are there.

    Letter case, spaces and hyphens in the header do not matter. `labels` are the columns that hold
    no numbers. The rows of a DataFrame or a Parquet file count from 1.
    """
    path, separator = source if isinstance(source, Path) else Path("data"), None
    try:
        if isinstance(source, pd.DataFrame):
            cells = _with_index(source)
        elif path.suffix.lower() in (".parquet", ".pq"):
            cells = _read_parquet(path, [*columns, *optional])
        else:
            cells, separator = _read_delimited(path, columns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, pa.ArrowException, pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()}") from None
    names = [_plain(str(name)) for name in cells.columns]
    columns = [*columns, *(column for column in optional if _plain(column) in names)]
    for column in columns:
        if (count := names.count(_plain(column))) != 1:
            raise InputError(f"{path} should have one column {column!r}, and has {count}")
    places = [names.index(_plain(column)) for column in columns]
    if len(set(places)) < len(places):
        raise InputError(f"{path}: two of {', '.join(map(repr, columns))} name the same column")
    if cells.empty:
        raise InputError(f"{path} has no rows below its header")
    return DataTable(path, cells.iloc[:, places].set_axis(columns, axis=1), separator, labels)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The index's named levels as columns, and row numbers in its place."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    return frame.reset_index(levels).set_axis(range(1, len(frame) + 1))


def _read_parquet(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        if (rows := file.metadata.num_rows) > MAX_PARQUET_ROWS:
            raise InputError(f"{path} has {rows:,} rows; the limit is {MAX_PARQUET_ROWS:,}")
        wanted = set(map(_plain, columns))
        table = file.read([name for name in file.schema_arrow.names if _plain(name) in wanted])
    return _with_index(table.to_pandas(ignore_metadata=True))


def _read_delimited(path: Path, columns: Sequence[str]) -> tuple[pd.DataFrame, str]:
    with path.open(encoding="utf-8-sig") as text:
        above, separator = _find_header(text, columns, path)
        text.seek(0)
        for _ in range(above):
            text.readline()
        cells = pd.read_csv(
            text,
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).fillna("")
    cells.index += above + 1
    header, cells = cells.iloc[0], cells.iloc[1:]
    skipped = cells.apply(lambda column: column.str.strip() == "").all(axis=1)
    # Files that were joined end to end repeat the header, but one of numbers could be a row.
    if any(map(str.isalpha, "".join(header))):
        skipped |= cells.replace({0: {"\ufeff" + header[0]: header[0]}}).eq(header).all(axis=1)
    return cells[~skipped].set_axis(header.tolist(), axis=1), separator


def _find_header(text: TextIO, columns: Sequence[str], path: Path) -> tuple[int, str]:
    """The first line that has all the columns, under any of the separators."""
    lacking = list(columns)
    for above, line in enumerate(itertools.islice(text, _LINES_ABOVE_HEADER)):
        for separator in _SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = set(map(_plain, header))
            missing = [column for column in columns if _plain(column) not in names]
            if not missing:
                return above, separator
            lacking = min(lacking, missing, key=len)
    raise InputError(
        f"{path} has no header with the column {', '.join(map(repr, lacking))}; "
        f"one of its first {_LINES_ABOVE_HEADER} lines should name {', '.join(columns)}"
    )
