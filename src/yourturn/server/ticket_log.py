"""The log line of a ticket that has ended.

It leaves out what would let its reader act on a request (its id and its name), and what users wrote (prompts,
commands, and reasons' messages, which can quote both).
"""

from datetime import UTC, datetime

import msgspec

from yourturn.core.jobs.job import Job
from yourturn.core.ticket import Ticket
from yourturn.types.names import digest, printable

_LONGEST_NAME = 200


class _Line(msgspec.Struct, omit_defaults=True):
    time: datetime
    event: str
    kind: str
    ref: str
    user: str | None
    tier: str
    state: str
    attempts: int
    wait_s: float
    total_s: float
    team: str | None = None
    reason: str | None = None
    model: str | None = None
    backend: str | None = None
    first_token_s: float | None = None
    tokens_in: int | None = None
    tokens_out: int | None = None
    trace_id: str | None = None
    gpus: float | None = None
    preemptions: int | None = None
    exit_code: int | None = None


def log_line(ticket: Ticket) -> bytes:
    assert ticket.ended_at is not None
    job = ticket if isinstance(ticket, Job) else None
    started_at = job.first_started_at if job else ticket.started_at
    line = _Line(
        time=datetime.now(UTC),
        event="ticket_ended",
        kind="job" if job else "durable" if ticket.durable else "request",
        ref=ticket.id if job else digest(ticket.id)[:16],
        user=_tame(ticket.user),
        tier=ticket.tier,
        state=ticket.state,
        attempts=ticket.attempts,
        wait_s=round((ticket.ended_at if started_at is None else started_at) - ticket.arrived_at, 3),
        total_s=round(ticket.ended_at - ticket.arrived_at, 3),
        team=_tame(ticket.team),
        reason=ticket.reason.code if ticket.reason else None,
        model=_tame(ticket.model or ticket.work.model),
        backend=ticket.backend,
        trace_id=ticket.work.trace_id,
    )
    if ticket.first_token_at is not None:
        line.first_token_s = round(ticket.first_token_at - ticket.arrived_at, 3)
    if ticket.usage:
        line.tokens_in, line.tokens_out = ticket.usage.tokens_in, ticket.usage.tokens_out
    if job:
        line.gpus, line.preemptions, line.exit_code = job.milli_gpus / 1000, job.preemptions, job.exit_code
    return msgspec.json.encode(line)


def _tame(name: str | None) -> str | None:
    """JSON lets through some characters that end a line or steer a terminal."""
    return name and printable(name[:_LONGEST_NAME])
