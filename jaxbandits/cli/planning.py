"""The commands for live experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import jaxbandits
from jaxbandits.cli.options import JsonOption
from jaxbandits.cli.printing import print_json, print_table, printable
from jaxbandits.errors import InputError

if TYPE_CHECKING:
    from jaxbandits.live.result import Plan

commands = typer.Typer()

DesignArgument = Annotated[Path, typer.Argument(help="A design file.")]


@commands.command()
def plan(
    design: DesignArgument,
    data: Annotated[
        Path | None, typer.Option(help="The results so far: CSV, Parquet or a workbook.")
    ] = None,
    readout: Annotated[
        Path | None, typer.Option(help="Also write a one-page readout to this .html file.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Plan the next batch of a live experiment, and say what its data show."""
    from jaxbandits.launch.cache import keep_compiled_code

    keep_compiled_code()
    found = jaxbandits.plan(design, data)
    if readout:
        found.write_readout(readout)
    if as_json:
        print_json(found.to_dict())
    else:
        _print_plan(found)


@commands.command()
def rehearse(
    design: DesignArgument,
    effect: Annotated[
        list[str] | None,
        typer.Option(
            help="The winner's lead, as 0.004 or 5%. Or ARM=LIFT, once for each arm that differs."
            "  [default: the smallest detectable lead]"
        ),
    ] = None,
    baseline: Annotated[
        float | None, typer.Option(help="The control's mean; without sigma, a conversion rate.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Earlier results, for the level and the noise.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for a one-page report.")] = None,
    runs: Annotated[
        int | None, typer.Option(help="Simulated tests.  [default: 4000, or 200 with the solver]")
    ] = None,
) -> None:
    """Simulate a design, to see before launch how long it takes and whether adapting pays."""
    from jaxbandits.launch.cache import keep_compiled_code
    from jaxbandits.live.display import rehearsal_tables

    keep_compiled_code()
    named = _effects(effect or [])
    found = jaxbandits.rehearse(design, data, out, effect=named, baseline=baseline, runs=runs)
    for title, table in rehearsal_tables(found):
        print_table(title, table)
    print(printable(found.verdict))
    if found.report_path:
        print(f"Report: {printable(found.report_path)}")


def _effects(given: list[str]) -> str | dict[str, str] | None:
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    lifts = {arm: lift for arm, _, lift in (one.rpartition("=") for one in given)}
    if "" in lifts or len(lifts) < len(given):
        raise InputError('--effect: give one lead, or name each arm once, as in --effect "B=5%"')
    return lifts or None


def _print_plan(found: "Plan") -> None:
    from jaxbandits.analysis.formats import cell
    from jaxbandits.live.display import plan_tables

    for title, table in plan_tables(found):
        print_table(title, table)
    lines = [note for note in found.notes if note not in found.verdict]
    if found.expected_gain:
        lines.append(f"Expected gain over equal shares: {cell(found.expected_gain, 3)} a unit.")
    for line in [*lines, found.verdict]:
        print(printable(line))
