"""`yourturn drain` and `resume`."""

from typing import Annotated

import typer

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import print_json
from yourturn.client import Client

Target = Annotated[
    str, typer.Argument(metavar="BACKEND", help="Its URL, or a part that no other has, such as the port.")
]


def drain(target: Target, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Send a backend nothing more, and let what it is running finish."""
    with Client(state_dir=state_dir) as client:
        backend = client.drain(target)
    if as_json:
        print_json(backend)
    elif backend.in_flight:
        print(f"{backend.url} is draining, with {backend.in_flight} running. See `yourturn status`.")
    else:
        print(f"{backend.url} is drained. It stays so, across restarts, until `yourturn resume`.")


def resume(target: Target, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Put a drained or stalled backend back to work."""
    with Client(state_dir=state_dir) as client:
        backend = client.resume(target)
    if as_json:
        print_json(backend)
    else:
        print(f"{backend.url} is resumed, and {backend.state}.")
