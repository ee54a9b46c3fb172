"""The commands that show what is there, without simulating."""

import sys
from typing import Annotated

import typer

import jaxbandits
from jaxbandits.cli.options import FolderArgument, JsonOption, SuiteArgument
from jaxbandits.cli.printing import print_json, print_results, print_table, printable
from jaxbandits.errors import InputError

commands = typer.Typer()


@commands.command()
def report(
    folder: FolderArgument,
    draw: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A group of instances to draw at full size. Repeatable."),
    ] = None,
    draw_all: Annotated[
        bool, typer.Option("--draw-all", help="Have every figure and table, however many.")
    ] = False,
) -> None:
    """Write the summary and the report from what a results folder holds."""
    print_results(jaxbandits.report(folder, draw=draw or (), draw_all=draw_all))


@commands.command()
def compare(
    words: Annotated[list[str], typer.Argument(metavar="DIR [DIR] [POLICY POLICY]")],
    metric: Annotated[
        str | None, typer.Option(help="A result column.  [default: the one that ranks policies]")
    ] = None,
    unlike: Annotated[
        bool, typer.Option("--unlike", help="Allow problems or instances that differ.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Compare two policies in a results folder, or two folders, run by run."""
    from jaxbandits.analysis.formats import comparison_table, spoken

    if not 2 <= len(words) <= 4:
        raise InputError("give a folder and two policies, two folders, or two of each")
    folders, policies = (words, None) if len(words) == 2 else (words[:-2], words[-2:])
    sides = [jaxbandits.Results(folder) for folder in folders]
    rows = jaxbandits.compare(*sides, policies=policies, metric=metric, unlike=unlike)
    for side in sides:
        if side.shortfall:
            print(printable(f"{side.folder.path}: {side.shortfall}"), file=sys.stderr)
    if as_json:
        print_json(rows.to_dict("records"))
    else:
        print_table(f"Mean {spoken(rows['metric'].iloc[0])}", comparison_table(rows))


@commands.command()
def bounds(suite: SuiteArgument, as_json: JsonOption = False) -> None:
    """Print lower bounds and closed forms, without simulating."""
    from jaxbandits.analysis.caveats import uncertified
    from jaxbandits.analysis.formats import cell

    table = jaxbandits.bounds(suite)
    if as_json:
        print_json(table.to_dict("records"))
    else:
        print_table("", table.map(lambda value: cell(value, digits=6)))
        for note in uncertified(table):
            print(printable(note))


@commands.command("list")
def list_all() -> None:
    """List the shipped suites, the settings, and the policies with their parameters."""
    listed = jaxbandits.catalogue()
    print_table("Suites", listed.suites)
    print_table("Settings", listed.settings)
    for setting, policies in listed.policies.groupby("setting", sort=False):
        print_table(f"Policies for {setting}", policies.drop(columns="setting"))
