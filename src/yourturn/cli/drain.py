"""`yourturn drain` and `resume`."""

from typing import Annotated

import typer

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import plain, print_json
from yourturn.client import Client
from yourturn.types.jobs import GpuStatus
from yourturn.types.status import BackendStatus

Target = Annotated[
    str,
    typer.Argument(
        metavar="BACKEND|GPU",
        help="A card's index or UUID. A backend's URL, or a part that no other has, such as the port.",
    ),
]


def drain(target: Target, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Give a backend or a card nothing more, and let what it is running finish."""
    with Client(state_dir=state_dir) as client:
        found = client.drain(target)
    if as_json:
        print_json(found)
    elif running := len(found.jobs) if isinstance(found, GpuStatus) else found.in_flight:
        print(f"{_name(found)} is draining, with {running} running. See `yourturn status`.")
    else:
        print(f"{_name(found)} is drained. It stays so, across restarts, until `yourturn resume`.")


def resume(target: Target, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Put a drained card, or a drained or stalled backend, back to work."""
    with Client(state_dir=state_dir) as client:
        found = client.resume(target)
    if as_json:
        print_json(found)
    else:
        print(f"{_name(found)} is resumed, and {found.state}.")


def _name(found: BackendStatus | GpuStatus) -> str:
    if isinstance(found, BackendStatus):
        return found.url
    return plain(f"GPU {found.index}{' (fake)' * found.fake}")
