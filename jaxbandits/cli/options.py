"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

SuiteArgument = Annotated[str, typer.Argument(help="A suite file, or a shipped suite's name.")]
FolderArgument = Annotated[Path, typer.Argument(help="A results folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print strict JSON alone.")]
