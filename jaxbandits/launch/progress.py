"""A bar on a terminal, and plain lines anywhere else. Both go to standard error."""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 10.0, 0.25


def say(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


class Stage:
    """A stretch of work. Whoever does it calls `reach`, and another thread tells of it."""

    def __init__(self, describe: Callable[[float], str], may_end_early: bool = False):
        """`describe` takes the seconds so far."""
        self._describe, self._began = describe, time.monotonic()
        self._hedge = "up to" if may_end_early else "about"
        # The part of the work that is done, from 0 to 1.
        self.done = 0.0

    def reach(self, done: float) -> None:
        self.done = done

    def text(self) -> str:
        done, elapsed = min(self.done, 1), max(time.monotonic() - self._began, 1e-9)
        if done == 0:
            return f"{self._describe(elapsed)}, {_clock(elapsed)} so far"
        if done == 1:
            return f"{self._describe(elapsed)}, 100% done"
        left = f"{self._hedge} {_clock(elapsed * (1 - done) / done)} left"
        return f"{self._describe(elapsed)}, {int(100 * done)}% done, {left}"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e12))))


@contextlib.contextmanager
def showing(work: Stage | str, shown: bool) -> Iterator[Stage]:
    """Tells of the stage for as long as it lasts, however long its next step takes."""
    stage = work if isinstance(work, Stage) else Stage(lambda _: work)
    if not shown:
        yield stage
        return
    over = threading.Event()
    teller = threading.Thread(target=_bar if sys.stderr.isatty() else _lines, args=(stage, over))
    teller.start()
    try:
        yield stage
    finally:
        over.set()
        teller.join()


def _lines(stage: Stage, over: threading.Event) -> None:
    while not over.wait(_SECONDS_BETWEEN_LINES):
        say(stage.text())


def _bar(stage: Stage, over: threading.Event) -> None:
    columns = bars.BarColumn(20), bars.TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    bar = bars.Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    )
    task = bar.add_task(stage.text(), total=1)
    with bar:
        while not over.wait(_SECONDS_BETWEEN_FRAMES):
            bar.update(task, completed=stage.done, description=stage.text(), refresh=True)
        bar.update(task, completed=stage.done, description=stage.text())
