"""Reading a table of data as people save it: CSV with any usual separator, or Parquet."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from jaxbandits.errors import InputError
from jaxbandits.validation import LARGEST

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True)
class DataTable:
    """Some columns of a file. The index holds the row numbers that a spreadsheet would show."""

    path: Path
    cells: pd.DataFrame
    separator: str | None

    def refuse(self, wrong: "pd.Series[bool] | np.ndarray", column: str, cause: str) -> None:
        """Raises an error for the first row that is `wrong`, if there is one."""
        if np.any(wrong):
            row = self.cells.index[np.argmax(wrong)]
            value = str(self.cells.at[row, column])
            raise InputError(f"{self.path}, row {row}, column {column!r}: {value!r} {cause}")

    def text(self, column: str) -> np.ndarray:
        cells = self.cells[column].astype("string").fillna("").str.strip()
        self.refuse((cells == "").to_numpy(bool), column, "is empty; fill it in or remove the row")
        return cells.to_numpy(object)

    def numbers(self, column: str, *, may_be_missing: bool = False) -> np.ndarray:
        """A column as finite floats, with NaN for what is missing."""
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.to_numpy(float, na_value=np.nan)
        else:
            numbers = self._parse(cells.astype("string").fillna("").str.strip().str.lower(), column)
        self.refuse(np.abs(numbers) > LARGEST, column, "is too large")
        if not may_be_missing:
            self.refuse(np.isnan(numbers), column, "is not a number; fill it in or remove the row")
        return numbers

    def _parse(self, cells: "pd.Series[str]", column: str) -> np.ndarray:
        def matching(pattern: str) -> np.ndarray:
            return cells.str.fullmatch(pattern).to_numpy(bool)

        def grouped(mark: str) -> str:
            return rf"[+-]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+"

        # A mark is the decimal one if some row cannot have it as a thousands mark.
        cells = cells.str.replace("\N{MINUS SIGN}", "-")
        has = {mark: matching(rf".*\{mark}.*") for mark in ".,"}
        shown = [m for m in ".," if (matching(rf"[^{m}]*\{m}[^.,]*") & ~matching(grouped(m))).any()]
        doubt = "may have a decimal mark or a thousands mark; save it without thousands marks"
        if not shown:
            self.refuse(has[","] | (has["."] & (self.separator == ";")), column, doubt)
        decimal, thousands = ",." if shown == [","] else ".,"
        self.refuse(
            has[thousands] & ~matching(grouped(thousands) + rf"(\{decimal}[0-9]*)?"), column, doubt
        )
        cells = cells.str.replace(thousands, "").str.replace(decimal, ".")
        cells = cells.replace({"true": "1", "false": "0"}).mask(cells.isin(_MISSING), "nan")
        readable = matching(r"nan|[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
        self.refuse(~readable, column, "is not a number")
        return pa.array(cells).cast(pa.float64()).to_numpy()


def read_table(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> DataTable:
    """The named columns, and those of the `optional` ones that are there.

    Letter case, spaces and hyphens in the header do not matter.
    """
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            cells, separator = pq.read_table(path).to_pandas(ignore_metadata=True), None
            header = list(cells.columns)
            cells.index += 1
        else:
            cells, header, separator = _read_delimited(path, columns)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, pa.ArrowException, pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()}") from None
    return _selected(DataTable(path, cells, separator), header, columns, optional)


def frame_table(frame: pd.DataFrame, columns: Sequence[str], optional: Sequence[str]) -> DataTable:
    """As `read_table`, for a table in memory. Its rows count from 1."""
    cells = frame.reset_index(drop=not any(frame.index.names))
    cells.index += 1
    return _selected(DataTable(Path("data"), cells, None), [*map(str, cells)], columns, optional)


def _selected(
    whole: DataTable, header: list[str], columns: Sequence[str], optional: Sequence[str]
) -> DataTable:
    path, cells, names = whole.path, whole.cells, list(map(_plain, header))
    columns = [*columns, *(column for column in optional if _plain(column) in names)]
    for column in columns:
        if (count := names.count(_plain(column))) != 1:
            raise InputError(f"{path} should have one column {column!r}, and has {count}")
    cells = cells.iloc[:, [names.index(_plain(column)) for column in columns]]
    if cells.empty:
        raise InputError(f"{path} has no rows below its header")
    return DataTable(path, cells.set_axis(columns, axis=1), whole.separator)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _read_delimited(path: Path, columns: Sequence[str]) -> tuple[pd.DataFrame, list[str], str]:
    text = io.StringIO(path.read_text(encoding="utf-8-sig"))
    above, header, separator = _find_header(text, columns, path)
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
    blank = cells.apply(lambda column: column.str.strip() == "").all(axis=1)
    return cells[~blank].iloc[1:], header, separator


def _find_header(
    text: io.StringIO, columns: Sequence[str], path: Path
) -> tuple[int, list[str], str]:
    """The first line that has all the columns, under any of the separators."""
    lacking = list(columns)
    for above, line in enumerate(itertools.islice(text, _LINES_ABOVE_HEADER)):
        for separator in _SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = set(map(_plain, header))
            missing = [column for column in columns if _plain(column) not in names]
            if not missing:
                return above, header, separator
            lacking = min(lacking, missing, key=len)
    raise InputError(f"{path} has no header with the column {', '.join(map(repr, lacking))}")
