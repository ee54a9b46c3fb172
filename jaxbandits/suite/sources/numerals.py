"""Numbers as spreadsheets write them, with a decimal point or comma and thousands marks."""

import numpy as np
import pandas as pd
import pyarrow as pa

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_FIRST_GROUP = "[+-]?[1-9][0-9]{0,2}"
_OTHER = {".": ",", ",": "."}


class Numerals:
    """A column of text that should hold numbers."""

    def __init__(self, cells: pd.Series):
        cells = cells.astype("string").fillna("").str.strip().str.lower()
        self.percent = cells.str.endswith("%").to_numpy(bool)
        self._cells = cells.str.replace("\N{MINUS SIGN}", "-")
        if self.percent.any():
            self._cells = self._cells.str.replace("([0-9])[ \xa0\u202f]?%$", r"\1", regex=True)
        gap = "[ \xa0\u202f'\u2019]"
        if (spaced := self._matching(f"{_FIRST_GROUP}({gap}[0-9]{{3}})+([.,][0-9]*)?")).any():
            self._cells = self._cells.mask(spaced, self._cells.str.replace(gap, "", regex=True))

    def _matching(self, pattern: str) -> np.ndarray:
        return self._cells.str.fullmatch(f"(?:{pattern})").to_numpy(bool)

    @property
    def missing(self) -> np.ndarray:
        return self._cells.isin(_MISSING).to_numpy(bool)

    def having(self, mark: str) -> np.ndarray:
        return self._cells.str.contains(mark, regex=False).to_numpy(bool)

    def decimal_marks(self) -> set[str]:
        """Those that a number shows: by a mark that cannot be for thousands, or one that must."""
        marks = set()
        for mark, other in _OTHER.items():
            if not self.having(mark).any():
                continue
            grouped = self._matching(rf"{_FIRST_GROUP}(\{mark}[0-9]{{3}})+")
            once = self._matching(rf"[+-]?[0-9\{other}]*\{mark}[0-9]*(e[+-]?[0-9]+)?")
            if (once & ~grouped).any():
                marks.add(mark)
            elif (grouped & ~once).any():
                marks.add(other)
        return marks

    def misgrouped(self, decimal: str) -> np.ndarray:
        """The rows that have the other mark, but not between thousands."""
        grouped = rf"{_FIRST_GROUP}(\{_OTHER[decimal]}[0-9]{{3}})+(\{decimal}[0-9]*)?"
        return self.having(_OTHER[decimal]) & ~self._matching(grouped)

    def values(self, decimal: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, with NaN for what is missing, and which rows hold something else."""
        cells = self._cells.str.replace(_OTHER[decimal], "").str.replace(decimal, ".")
        if self.percent.any():
            cells = cells.mask(self.percent, cells + "e-2")
        cells = cells.replace({"true": "1", "false": "0"}).mask(self.missing, "nan")
        readable = cells.str.fullmatch(r"(nan|[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?)")
        numbers = pa.array(cells.where(readable, "nan")).cast(pa.float64()).to_numpy()
        return numbers, ~readable.to_numpy(bool)
