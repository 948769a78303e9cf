"""`yourturn demo`."""

import os
import sys
from typing import Annotated

import typer

from yourturn.cli.options import Json
from yourturn.config.addresses import parse_base_url


def demo(
    backend: Annotated[
        str | None, typer.Option(metavar="URL", help="Flood this engine, not a simulated one.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default the engine's first.")] = None,
    as_json: Json = False,
    then_exit: Annotated[
        bool, typer.Option("--exit", help="Exit after the table instead of staying up.")
    ] = False,
) -> None:
    """See one user's flood hold everyone up, and then not."""
    from yourturn.cli.comparison import run_demo
    from yourturn.server import process

    if model and not backend:
        raise typer.BadParameter("--model needs --backend, since the simulated engine has only one.")
    try:
        url = backend and parse_base_url(backend)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    stay = not (then_exit or as_json) and sys.stdout.isatty()
    process.run(run_demo(url, model, os.environ.get("YOURTURN_BACKEND_KEY"), as_json=as_json, stay=stay))
