"""The command line: parsing and printing only. Imports are late, so that `--help` is quick."""

import json
import math
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxbandits
from jaxbandits.errors import InputError, JaxbanditsError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="Benchmarks for bandits and adaptive experiments.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SuiteArgument = Annotated[str, typer.Argument(help="A suite file, or a shipped suite's name.")]
_MOST_ROWS = 60


@app.command()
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
    _show(results)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="A results folder.")]) -> None:
    """Write the summary and the report from what a results folder holds."""
    _show(jaxbandits.report(folder))


@app.command()
def bounds(
    suite: SuiteArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print strict JSON alone.")] = False,
) -> None:
    """Print lower bounds and closed forms, without simulating."""
    from jaxbandits.analysis.formats import cell

    table = jaxbandits.bounds(suite)
    if as_json:
        rows = [
            {key: _strict(value) for key, value in row.items()} for row in table.to_dict("records")
        ]
        print(json.dumps(rows, allow_nan=False))
    else:
        _print_table("", table.map(lambda value: cell(value, digits=6)))


@app.command("list")
def list_all() -> None:
    """List the shipped suites, the settings, and the policies with their parameters."""
    listed = jaxbandits.catalogue()
    _print_table("Suites", listed.suites)
    _print_table("Settings", listed.settings)
    for setting, policies in listed.policies.groupby("setting", sort=False):
        _print_table(f"Policies for {setting}", policies.drop(columns="setting"))


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _show(results: "jaxbandits.Results") -> None:
    from jaxbandits.analysis.formats import leaderboard_tables

    shown = 0
    for title, table in leaderboard_tables(results):
        if shown >= _MOST_ROWS:
            print("The report has the other tables.")
            break
        _print_table(title, table)
        shown += len(table)
    for note in results.notes:
        print(note)
    print(f"Report: {results.report_path}")


def _print_table(title: str, table: "pd.DataFrame") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(_printable(name)), overflow="fold") for name in table.columns)
    shown = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(_printable(value)) for value in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    if title:
        console.print(Text(_printable(title), style="bold"))
    console.print(shown, "")


def _printable(value: Any) -> str:
    """Control characters in a name must not reach the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="jaxbandits")
    except (JaxbanditsError, OSError) as error:
        for line in str(error).splitlines():
            print(f"error: {_printable(line)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
