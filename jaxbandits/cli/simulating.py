"""What every command that simulates sets up."""

import contextlib
import signal
from collections.abc import Iterator

from jaxbandits.errors import JaxbanditsError


@contextlib.contextmanager
def simulating() -> Iterator[None]:
    # A scheduler's request to stop keeps the finished work, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from jaxbandits.launch.cache import keep_compiled_code

        keep_compiled_code()
        yield
    except KeyboardInterrupt:
        raise JaxbanditsError(
            "interrupted; the same command resumes from the finished runs"
        ) from None
