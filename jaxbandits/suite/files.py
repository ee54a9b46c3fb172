"""A suite or design as plain tables, from a file or from Python."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxbandits.errors import InputError

MAX_TOML_BYTES = 2**26
_DEEPEST, _LONGEST_RANGE = 32, 10**6


def read_toml(path: Path) -> dict[str, Any]:
    try:
        size = path.stat().st_size
        text = path.read_text(encoding="utf-8-sig") if size <= MAX_TOML_BYTES else None
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if text is None:
        raise InputError(f"{path}: is above the limit of {MAX_TOML_BYTES >> 20} MiB")
    try:
        return plain(tomllib.loads(text))
    except (RecursionError, InputError):
        raise InputError(f"{path}: has lists or tables nested too deeply") from None
    except ValueError as error:
        # The line shows what an editor hides, such as a no-break space from a web page.
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1][:100]) if place else ""
        raise InputError(f"{path}: is not valid TOML: {error}{line}") from None


def plain(value: Any, depth: int = 0) -> Any:
    """With arrays, ranges and paths as the lists and text that a file would have."""
    if depth > _DEEPEST:
        raise InputError("lists or tables are nested too deeply")
    if isinstance(value, range) and value[_LONGEST_RANGE:]:
        raise InputError(f"{value} has more than the limit of {_LONGEST_RANGE:,} values")
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | range):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, np.ndarray | np.integer | np.bool_):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
