"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StateFolder = Annotated[
    Path | None,
    typer.Option("--state-dir", metavar="DIR", help="The server's state folder. Also YOURTURN_STATE_DIR."),
]
