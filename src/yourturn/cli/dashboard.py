"""`yourturn dashboard`."""

import webbrowser
from typing import Annotated

import typer
from msgspec.structs import replace

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import plain, print_json, tell
from yourturn.client import Client
from yourturn.client.locate import locate
from yourturn.types.sessions import SignInLink
from yourturn.types.units import show_duration


def dashboard(
    open_browser: Annotated[bool, typer.Option("--open", help="Open the link in a browser too.")] = False,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """Print a link that signs one browser in to the dashboard, with your rights."""
    endpoint = locate(None, None, state_dir)
    with Client(state_dir=state_dir) as client:
        me = client.me()
        if me.may_read and not me.via:
            link = SignInLink(url=f"{endpoint.url}/", secret="", expires_in_s=0)
            note = "Anyone may look. To act there, run this on the server's machine or set YOURTURN_KEY."
        else:
            link = client.sign_in_link()
            if not endpoint.socket:  # Behind a proxy, the server does not know its own address.
                link = replace(link, url=f"{endpoint.url}/#sign-in={link.secret}")
            whom = f"{me.user}{' (an admin)' * me.admin}"
            note = f"It signs you in as {whom}, and works once, within {show_duration(link.expires_in_s)}."
    if as_json:
        print_json(link)
    else:
        print(plain(link.url), flush=True)
        tell(note)
    if open_browser and not webbrowser.open(link.url):
        tell("No browser could be opened here. Copy the link into one.")
