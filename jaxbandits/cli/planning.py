"""The commands for live experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxbandits
from jaxbandits.cli.options import JsonOption
from jaxbandits.cli.printing import print_json, print_results, print_table, printable
from jaxbandits.cli.simulating import simulating

if TYPE_CHECKING:
    import pandas as pd

    from jaxbandits.launch.planning.result import Plan

commands = typer.Typer()

DesignArgument = Annotated[Path, typer.Argument(help="A design file.")]


@commands.command()
def plan(
    design: DesignArgument,
    data: Annotated[Path | None, typer.Option(help="The results so far: CSV or Parquet.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Plan the next batch of a live experiment, and say what its data show."""
    from jaxbandits.launch.cache import keep_compiled_code

    keep_compiled_code()
    found = jaxbandits.plan(design, data)
    if as_json:
        print_json(found.to_dict())
    else:
        _print_plan(found)


@commands.command()
def rehearse(
    design: DesignArgument,
    data: Annotated[Path | None, typer.Option(help="Earlier results, for the noise.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The results folder.  [default: results/NAME-rehearsal]")
    ] = None,
    runs: Annotated[int, typer.Option(help="Simulated experiments for each policy.")] = 10_000,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Move results of a changed design to a subfolder.")
    ] = False,
) -> None:
    """Simulate a design, to see before launch whether adapting pays."""
    with simulating():
        results = jaxbandits.rehearse(design, data, out, runs=runs, set_aside=set_aside)
    print_results(results)


def _print_plan(found: "Plan") -> None:
    import pandas as pd

    from jaxbandits.analysis.formats import cell

    arms, level = found.arms, f"{100 * found.confidence:g}%"
    table = {"arm": arms.index}
    if found.epoch is not None:
        table["next units"] = arms["units"].map("{:,}".format)
    table["mean"], table[f"{level} interval"] = _estimates(arms, "mean", "low", "high")
    table["chance of best"] = arms["probability_best"].map("{:.1%}".format)
    title = f"Epoch {found.epoch} of {found.epochs}" if found.epoch else "After the last epoch"
    print_table(title, pd.DataFrame(table))
    if found.segments is not None:
        by_segment = found.segments.map("{:,}".format).reset_index(allow_duplicates=True)
        print_table("Next units by segment", by_segment)
    by_metric = [("", arms)]
    if found.lifts is not None:
        by_metric = [(f" in {name}", found.lifts.loc[name]) for name in found.lifts.index.unique(0)]
    for metric, lifts in by_metric:
        lifts = lifts.drop(index=found.control)
        if lifts["lift"].notna().any():
            lift, span = _estimates(lifts, "lift", "lift_low", "lift_high")
            table = {"arm": lifts.index, "lift": lift, f"{level} interval, at every look": span}
            print_table(f"Lift{metric} over {found.control}", pd.DataFrame(table))
    lines = list(found.notes)
    if found.expected_gain is not None:
        lines.append(f"Expected gain over equal shares: {cell(found.expected_gain, 3)} a unit.")
    for line in [*lines, _verdict(found, level)]:
        print(printable(line))


def _estimates(table: "pd.DataFrame", middle: str, low: str, high: str) -> tuple[Any, Any]:
    """Estimates and intervals as text, with the digits that the narrowest interval needs."""
    import numpy as np

    widths = (table[high] - table[low]).to_numpy()
    width = min(widths[np.isfinite(widths) & (widths > 0)], default=1.0)
    show = f"{{:,.{max(2 - int(np.floor(np.log10(width))), 0)}f}}".format
    known = table[middle].notna()
    spans = table[low].map(show) + " to " + table[high].map(show)
    return table[middle].map(show).where(known, "-"), spans.where(np.isfinite(widths), "-")


def _verdict(found: "Plan", level: str) -> str:
    decision = found.decision
    if decision is None:
        return "The experiment cannot stop yet." if found.epoch else "The decision must wait."
    if isinstance(decision, dict):
        decision = "; ".join(f"{key}: {value}" for key, value in decision.items())
    elif isinstance(decision, list):
        decision = ", ".join(decision)
    if found.can_stop:
        start = "The experiment can stop now. " * (found.epoch is not None)
        return f"{start}Decision: {decision}, shown to be right with {level} confidence."
    return f"Decision: {decision}. It is the best bet, but not proven with {level} confidence."
