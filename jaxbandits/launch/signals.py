"""Holding back a request to stop until the finished work is saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

# SIGUSR2 is the warning that `submit` asks of Slurm. Windows lacks it.
_STOPS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, x)]


@contextlib.contextmanager
def held_signals() -> Iterator[Callable[[], bool]]:
    """Yields a test of whether to stop. On leaving, each signal has the effect it would have had.

    A handler that raised at once could strike in the middle of saving, or in one of JAX's garbage
    collection callbacks, where Python discards the exception.
    """
    caught: list[int] = []

    def catch(number: int, _: Any) -> None:
        if number not in caught:
            caught.append(number)
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in _STOPS:
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                handlers[number] = signal.signal(number, catch)
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number in caught:
        signal.raise_signal(number)
