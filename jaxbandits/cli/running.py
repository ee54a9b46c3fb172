"""The commands that simulate."""

import signal
from pathlib import Path
from typing import Annotated

import typer

import jaxbandits
from jaxbandits.cli.options import SuiteArgument
from jaxbandits.cli.printing import print_results
from jaxbandits.errors import JaxbanditsError

commands = typer.Typer()


@commands.command()
def run(
    suite: SuiteArgument,
    out: Annotated[
        Path | None, typer.Option(help="The results folder.  [default: results/NAME]")
    ] = None,
    runs: Annotated[int | None, typer.Option(help="Replaces the suite's number of runs.")] = None,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Move results of a changed suite to a subfolder.")
    ] = False,
) -> None:
    """Run a suite, or resume it, and write its report."""
    from jaxbandits.launch.cache import keep_compiled_code

    keep_compiled_code()
    # A scheduler's request to stop keeps the finished work, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results = jaxbandits.run(suite, out, runs=runs, set_aside=set_aside)
    except KeyboardInterrupt:
        raise JaxbanditsError(
            "interrupted; the same command resumes from the finished runs"
        ) from None
    print_results(results)
