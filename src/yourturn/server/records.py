"""What is remembered of an ended ticket: its row in the history, and what it adds to its user's totals."""

import time

from yourturn.core.ticket import Ticket
from yourturn.gateway.dispatcher import Dispatcher
from yourturn.store.history import Record
from yourturn.store.usage import Totals
from yourturn.types.names import printable
from yourturn.types.tickets import State

# An engine may report any number, and one that the database refuses would block the rest.
_MOST_TOKENS = 2**31


def describe(ticket: Ticket) -> tuple[Record, Totals]:
    assert ticket.ended_at is not None
    usage, started = ticket.usage, ticket.started_at is not None
    tokens_in = min(usage.tokens_in if usage else ticket.prompt_tokens, _MOST_TOKENS)
    tokens_out = min(usage.tokens_out, _MOST_TOKENS) if usage else None
    wait_s = (ticket.ended_at if ticket.started_at is None else ticket.started_at) - ticket.arrived_at
    record = Record(
        arrived_ms=int((time.time() - (Dispatcher.now() - ticket.arrived_at)) * 1000),
        user_name=printable(ticket.user),
        team=printable(ticket.team) if ticket.team else None,
        tier=ticket.tier,
        model=printable(model) if (model := ticket.model or ticket.work.model) else None,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        stream=ticket.work.streams,
        max_wait_s=ticket.max_wait_s,
        state=str(ticket.state),
        reason=str(ticket.reason.code) if ticket.reason else None,
        wait_s=round(wait_s, 3),
        run_s=round(ticket.ran_s(ticket.ended_at), 3) if started else None,
    )
    totals = Totals(
        requests=1,
        done=int(ticket.state is State.DONE),
        refused=int(not started and ticket.state in (State.FAILED, State.EXPIRED)),
        tokens_in=tokens_in if usage else 0,
        tokens_out=tokens_out or 0,
        started=int(started),
        wait_ms=round(wait_s * 1000) if started else 0,
        gpu_ms=round(ticket.gpu_s * 1000),
    )
    return record, totals
