"""A bar on a terminal, and plain lines anywhere else. Both go to standard error."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

_SECONDS_BETWEEN_LINES = 10.0


def say(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def tracking(runs: int, work: int, shown: bool) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the runs and the work just finished.

    The time left goes by work, since one policy's runs may cost a hundred times another's.
    """
    began = last_line = time.monotonic()
    runs_done = work_done = 0
    bar = bars.Progress(
        bars.BarColumn(),
        bars.TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        disable=not (shown and sys.stderr.isatty()),
    )
    task = bar.add_task(f"0 of {runs:,} runs", total=work)

    def advance(new_runs: int, new_work: int) -> None:
        nonlocal runs_done, work_done, last_line
        runs_done, work_done, now = runs_done + new_runs, work_done + new_work, time.monotonic()
        elapsed = max(now - began, 1e-9)
        left = datetime.timedelta(seconds=round(elapsed * (work - work_done) / work_done))
        text = f"{runs_done:,} of {runs:,} runs, {runs_done / elapsed:,.0f} a second, {left} left"
        bar.update(task, completed=work_done, description=text)
        due = now - last_line >= _SECONDS_BETWEEN_LINES or runs_done == runs
        if shown and bar.disable and due:
            say(text)
            last_line = now

    with bar if not bar.disable else contextlib.nullcontext():
        yield advance
