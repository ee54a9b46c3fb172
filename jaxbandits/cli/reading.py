"""The commands that show what is there, without simulating."""

import typer

import jaxbandits
from jaxbandits.cli.options import FolderArgument, JsonOption, SuiteArgument
from jaxbandits.cli.printing import print_json, print_results, print_table

commands = typer.Typer()


@commands.command()
def report(folder: FolderArgument) -> None:
    """Write the summary and the report from what a results folder holds."""
    print_results(jaxbandits.report(folder))


@commands.command()
def bounds(suite: SuiteArgument, as_json: JsonOption = False) -> None:
    """Print lower bounds and closed forms, without simulating."""
    from jaxbandits.analysis.formats import cell

    table = jaxbandits.bounds(suite)
    if as_json:
        print_json(table.to_dict("records"))
    else:
        print_table("", table.map(lambda value: cell(value, digits=6)))


@commands.command("list")
def list_all() -> None:
    """List the shipped suites, the settings, and the policies with their parameters."""
    listed = jaxbandits.catalogue()
    print_table("Suites", listed.suites)
    print_table("Settings", listed.settings)
    for setting, policies in listed.policies.groupby("setting", sort=False):
        print_table(f"Policies for {setting}", policies.drop(columns="setting"))
