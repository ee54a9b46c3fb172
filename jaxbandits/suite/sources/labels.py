"""Names in a column of data."""

import unicodedata

import pandas as pd

from jaxbandits.suite.sources.tables import DataTable


def refuse_look_alikes(data: DataTable, column: str, what: str, other_fix: str = "") -> None:
    """Names that differ only in letter case or Unicode form are most likely one name."""
    labels, spellings = data.text(column), dict[str, str]()
    for label in pd.unique(labels):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if first != label:
            cause = f"looks like the {what} {first!r}; spell them alike{other_fix}"
            data.refuse(labels == label, column, cause)
