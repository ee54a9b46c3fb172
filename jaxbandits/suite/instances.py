"""An `[[instances]]` table to its instances."""

from typing import Any

from jaxbandits.errors import InputError, suggest
from jaxbandits.suite.instance import Context, Instance
from jaxbandits.suite.means import read_family
from jaxbandits.suite.sources import SOURCES


def read_instances(table: dict[str, Any], context: Context) -> list[Instance]:
    if "source" in table:
        source = table["source"]
        if not isinstance(source, str) or source not in SOURCES:
            raise InputError(f"source: unknown source {source!r}; {suggest(str(source), SOURCES)}")
        return SOURCES[source](table, context)
    if "family" not in table:
        raise InputError('needs a family, as in family = "gaussian", or a source')
    return read_family(table, context)
