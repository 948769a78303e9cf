"""`yourturn ls`, `show`, `why`, `cancel` and `boost`."""

import sys
from typing import Annotated

import typer

from yourturn.cli.options import Json, StateFolder
from yourturn.cli.render import expected_start, plain, print_json, print_table
from yourturn.client import Client
from yourturn.types.errors import NotFound
from yourturn.types.tickets import State, TicketView
from yourturn.types.units import show_duration

TicketId = Annotated[
    str, typer.Argument(metavar="ID", help="A ticket's id, or the X-Request-Id you gave it.")
]
Name = Annotated[
    str | None, typer.Option(metavar="GLOB", help="Only tickets whose name (X-Request-Id) matches.")
]
User = Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's tickets.")]


def ls(
    name: Name = None,
    user: User = None,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Include tickets that ended recently.")
    ] = False,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """List what is running, then what is waiting, in turn order."""
    with Client(state_dir=state_dir) as client:
        tickets = list(client.tickets(state="all" if everything else None, user=user, name=name))
    tickets.sort(key=lambda ticket: (ticket.position or 0, ticket.state is State.RUNNING))
    if as_json:
        print_json(tickets)
    elif not tickets:
        print(
            "No tickets match."
            if everything
            else "Nothing is waiting or running. --all shows what has ended."
        )
    else:
        print_table(
            ["ID", "NAME", "USER", "MODEL", "TIER", "STATE", "POSITION", "WAITED", "STARTS IN", "REASON"],
            map(_row, tickets),
        )


def show(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Show everything about one ticket."""
    with Client(state_dir=state_dir) as client:
        ticket = client.ticket(ticket_id)
    if as_json:
        print_json(ticket)
        return
    usage, reason = ticket.usage, ticket.reason
    facts = {
        "name": ticket.name,
        "user": ticket.user,
        "end user": ticket.end_user,
        "team": ticket.team,
        "model": ticket.model,
        "tier": _tier(ticket),
        "lane": ticket.lane,
        "state": ticket.state,
        "position": ticket.position,
        "starts in": ticket.position and expected_start(ticket),
        "waited": show_duration(ticket.waited_s),
        "may wait": ticket.position and ticket.max_wait_s and show_duration(ticket.max_wait_s),
        "backend": ticket.backend,
        "ran": ticket.ran_s and show_duration(ticket.ran_s),
        "tokens": usage and f"{usage.tokens_in} in, {usage.tokens_out} out{' (estimated)' * usage.estimated}",
        "reason": reason and f"{reason.message} ({reason.code})",
    }
    print_table(["id", plain(ticket.id)], (fact for fact in facts.items() if fact[1]))


def why(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Say where a ticket stands, when it should start, and why it waits."""
    with Client(state_dir=state_dir) as client:
        ticket = client.ticket(ticket_id)
    if as_json:
        print_json(ticket)
        return
    waited = show_duration(ticket.waited_s)
    if ticket.state is State.WAITING:
        print(f"Position {ticket.position}, after {waited}. Time until it starts: {expected_start(ticket)}.")
    else:
        print(f"It is not waiting. Its state is {ticket.state}, and it waited {waited}.")
    if ticket.reason:
        print(plain(ticket.reason.message))
    if ticket.score:
        print()
        terms = [*ticket.score.items(), ("score", sum(ticket.score.values()))]
        print_table(["TERM", "POINTS"], ((term, f"{points:+7.1f}") for term, points in terms))


def boost(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Spend a burst credit to move a waiting ticket up a tier."""
    with Client(state_dir=state_dir) as client:
        ticket = client.boost(ticket_id)
    if as_json:
        print_json(ticket)
    else:
        place = f"at position {ticket.position}" if ticket.position else ticket.state
        print(f"Boosted to {ticket.tier}. It is now {place}.")


def cancel(
    ticket_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="The tickets to end.")
    ] = None,
    name: Name = None,
    user: User = None,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """End tickets that are waiting or running."""
    if not (ticket_ids or name or user):
        raise typer.BadParameter("give an ID, --name GLOB or --user NAME. `yourturn ls` lists the tickets.")
    ended, missing = [], False
    with Client(state_dir=state_dir) as client:
        # Newest first, so that ending a running ticket does not start one that is about to be cancelled.
        matches = list(client.tickets(user=user, name=name))[::-1] if name or user else []
        for ticket_id in [*(ticket_ids or ()), *(ticket.id for ticket in matches if ticket.id)]:
            try:
                ended.append(client.cancel(ticket_id))
            except NotFound as error:
                missing = True
                print(f"yourturn: {error}", file=sys.stderr)
    if as_json:
        print_json(ended)
    else:
        for ticket in ended:
            print(
                ticket.id,
                ticket.state if ticket.state is State.CANCELLED else f"had already ended ({ticket.state})",
            )
    if missing:
        raise typer.Exit(2)
    if not ended:
        print("No open ticket of yours matches.", file=sys.stderr)


def _tier(ticket: TicketView) -> str:
    promoted = f", promoted to {ticket.promoted_to}" if ticket.promoted_to else ""
    return f"{ticket.tier}{' (boosted)' * ticket.boosted}{promoted}"


def _row(ticket: TicketView) -> tuple[object, ...]:
    return (
        ticket.id,
        ticket.name,
        f"{ticket.user}/{ticket.end_user}" if ticket.end_user else ticket.user,
        ticket.model,
        _tier(ticket),
        ticket.state,
        ticket.position,
        show_duration(ticket.waited_s),
        ticket.position and expected_start(ticket),
        ticket.reason and ticket.reason.code,
    )
