"""`yourturn ls`, `show` and `why`."""

from typing import Annotated

import typer

from yourturn.cli import describe
from yourturn.cli.listing import SHOWN, list_tickets
from yourturn.cli.options import Json, Name, StateFolder, TicketId, User, option
from yourturn.cli.render import plain, print_json, print_table, warn
from yourturn.client import Client
from yourturn.types.tickets import State
from yourturn.types.units import show_duration


def ls(
    name: Name = None,
    user: User = None,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Include tickets that ended recently.")
    ] = False,
    state: Annotated[
        str | None, option("state", "A,B", "Only those in these states, such as failed.")
    ] = None,
    array: Annotated[str | None, option("array", "ID", "The jobs of this array, one by one.")] = None,
    limit: Annotated[
        int | None, option("limit", "N", f"By default {SHOWN}, and all with --json. 0 is all.", min=0)
    ] = None,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """List what is running, then what is waiting, in turn order."""
    list_tickets(name, user, everything, state, array, limit, as_json, state_dir)


def show(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Show everything about one ticket."""
    with Client(state_dir=state_dir) as client:
        ticket = client.ticket(ticket_id)
    if as_json:
        print_json(ticket)
        return
    print_table(["id", plain(ticket.id)], describe.facts(ticket).items())
    warn(*ticket.job.warnings if ticket.job else ())


def why(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Say where a ticket stands, when it should start, and why it waits."""
    with Client(state_dir=state_dir) as client:
        ticket = client.ticket(ticket_id)
    if as_json:
        print_json(ticket)
        return
    waited, job = show_duration(ticket.waited_s), ticket.job
    if job and job.array_states:
        print(
            f"It is an array: {describe.state(ticket)}. `yourturn ls -a --array {ticket.id}` lists its jobs."
        )
    if ticket.position or ticket.state is State.WAITING:
        place = f"Position {ticket.position}, after" if ticket.position else "It has waited"
        print(f"{place} {waited}. Time until it starts: {describe.expected_start(ticket)}.")
    elif ticket.state is not State.HELD:
        print(f"It is not waiting. Its state is {ticket.state}, and it waited {waited}.")
    if ticket.reason:
        print(plain(ticket.reason.message))
    if job and ticket.state is State.FAILED and not (job.attached or job.array_states):
        print(f"See `yourturn logs {ticket.id}`. `yourturn retry {ticket.id}` runs it again.")
    if ticket.score:
        print()
        terms = [*ticket.score.items(), ("score", sum(ticket.score.values()))]
        print_table(["TERM", "POINTS"], ((term, f"{points:+7.1f}") for term, points in terms))
    warn(*job.warnings if job else ())
