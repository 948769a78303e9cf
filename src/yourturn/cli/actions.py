"""`yourturn cancel`, `hold`, `release`, `retry` and `boost`."""

import typer

from yourturn.cli import describe
from yourturn.cli.options import JobId, Json, Name, StateFolder, TicketId, TicketIds, User
from yourturn.cli.render import plain, print_json, tell
from yourturn.client import Client
from yourturn.client.calls import ENDED
from yourturn.types.errors import Refused
from yourturn.types.tickets import State, TicketView


def cancel(
    ticket_ids: TicketIds = None,
    name: Name = None,
    user: User = None,
    as_json: Json = False,
    state_dir: StateFolder = None,
) -> None:
    """End jobs and requests that are waiting or running."""
    if not (ticket_ids or name or user):
        raise typer.BadParameter("give an ID, --name GLOB or --user NAME. `yourturn ls` lists the tickets.")
    ended, refused = [], False
    with Client(state_dir=state_dir) as client:
        matches = list(client.tickets(user=user, name=name))[::-1] if name or user else []
        # Running ones last, so that ending one does not start another that is about to be cancelled.
        matches.sort(key=lambda ticket: ticket.state is State.RUNNING)
        for ticket_id in dict.fromkeys(
            [*(ticket_ids or ()), *(ticket.id for ticket in matches if ticket.id)]
        ):
            try:
                ended.append(ticket := client.cancel(ticket_id))
            except Refused as error:
                refused = True
                tell(f"yourturn: {error}")
                continue
            if not as_json:
                print(ticket.id, _after_cancel(ticket))
    if as_json:
        print_json(ended)
    if refused:
        raise typer.Exit(2)
    if not ended:
        tell("No open ticket of yours matches.")


def hold(job_id: JobId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Keep a waiting job from starting, until it is released."""
    with Client(state_dir=state_dir) as client:
        ticket = client.hold(job_id)
    _report(ticket, as_json, f"Job {ticket.id} is held, until `yourturn release {ticket.id}`.")


def release(job_id: JobId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Put a held job back in line."""
    with Client(state_dir=state_dir) as client:
        ticket = client.release(job_id)
    _report(ticket, as_json, describe.progress(ticket))


def retry(job_id: JobId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Run a job that has ended again, with the same id and checkpoints."""
    with Client(state_dir=state_dir) as client:
        ticket = client.retry(job_id)
    _report(ticket, as_json, describe.progress(ticket))


def boost(ticket_id: TicketId, as_json: Json = False, state_dir: StateFolder = None) -> None:
    """Spend a burst credit to move a waiting ticket up a tier."""
    with Client(state_dir=state_dir) as client:
        ticket = client.boost(ticket_id)
    place = f"at position {ticket.position}" if ticket.position else ticket.state
    _report(ticket, as_json, f"Boosted to {ticket.tier}. It is now {place}.")


def _report(ticket: TicketView, as_json: bool, text: str) -> None:
    if as_json:
        print_json(ticket)
    else:
        print(plain(text))


def _after_cancel(ticket: TicketView) -> str:
    if ticket.state not in ENDED:
        return "stopping"
    return ticket.state if ticket.state is State.CANCELLED else f"had already ended ({ticket.state})"
