"""The verbs, gathered."""

from typing import Annotated

import typer

from yourturn.cli import backends, config, demo, history, keys, serve, simulate, status, tickets
from yourturn.cli.options import Json

app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]})
for verb in (
    *(serve.serve, demo.demo, status.status),
    *(tickets.ls, tickets.show, tickets.why, tickets.cancel, tickets.boost),
    *(backends.drain, backends.resume, history.usage, history.export, simulate.simulate),
):
    app.command()(verb)
app.add_typer(keys.app, name="keys")
app.add_typer(config.app, name="config")


@app.callback(invoke_without_command=True)
def bare(
    context: typer.Context,
    as_json: Json = False,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """One fair waiting line for shared GPUs. With no command, shows the status. New here? Try `demo`."""
    if show_version:
        from importlib.metadata import version

        print(f"yourturn {version('yourturn')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        status.status(as_json)
    elif as_json:
        raise typer.BadParameter("put --json after the command, as in `yourturn status --json`.")
