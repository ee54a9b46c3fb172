"""The errors that jaxbandits raises on purpose."""

import difflib
from collections.abc import Iterable

_MOST_NAMED = 30


class JaxbanditsError(Exception):
    """A failure whose message is all that the user needs."""


class InputError(JaxbanditsError, ValueError):
    """A suite, data file, folder or argument is wrong. Nothing has been written."""


class PolicyError(JaxbanditsError):
    """A policy made a choice that is not one, such as a NaN index or arm -1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest known one, or else a list of them."""
    names = list(known)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"did you mean {nearest[0]!r}?"
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"choose from {', '.join(names[:_MOST_NAMED])}{more}" if names else "none is taken here"
