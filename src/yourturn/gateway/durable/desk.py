"""What a caller can do with a durable request: submit it, look for it, cancel it and collect its result."""

import re
import secrets
from contextlib import suppress
from functools import partial

import msgspec
from aiohttp import web

from yourturn.gateway.caller import refusal_response
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.gateway.durable.records import Draft, draft, facts_of, key_of, reply_head, ticket_of
from yourturn.gateway.durable.views import Views
from yourturn.gateway.intake import Inbound
from yourturn.gateway.routes import dialect_at
from yourturn.gateway.wishes import Wishes, preferred_wait_s
from yourturn.store import durable as store
from yourturn.store.durable import Stored
from yourturn.store.writer import Each
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State, TicketView

_ID = re.compile(r"dur_([0-9]{1,18})_([0-9a-f]{32})")
_SOONEST_S = 0.05  # Time enough to store it, so that one that may not wait at all can still start.


class Desk:
    def __init__(self, durable: DurableQueue) -> None:
        self.queue, self.views = durable, Views(durable)
        self._gateway, self._writer = durable.gateway, durable.writer

    async def submit(self, request: web.BaseRequest, inbound: Inbound, wishes: Wishes) -> web.Response:
        wait_s, most_s = preferred_wait_s(request.headers), self.queue.settings().durable.max_wait
        allowed_s = most_s if wishes.max_wait_s is None else min(most_s, max(_SOONEST_S, wishes.max_wait_s))
        new = draft(inbound, wishes, self._gateway.scheduler.rules, self.queue.now() + allowed_s)
        row = await self._add(new)
        if new.idempotency_key and facts_of(row).digest != new.facts.digest:
            raise Refused(Code.KEY_REUSED, "You have used this Idempotency-Key for a different request.")
        if wishes.boost and row.arrived_at >= new.deadline_at - allowed_s:
            with suppress(Refused):  # It has started already, or it waits its turn like any other.
                self.boost(row)
        if wait_s and (row := await self._read(row, wait_s)).outcome:
            response = await self.result(row)
        else:
            response = _accepted(self.views.at_once(row))
            response.headers["Preference-Applied"] = "respond-async"
        prefix = request.rel_url.raw_path.removesuffix(inbound.endpoint.path)
        response.headers["Location"] = f"{prefix}/api/v1/tickets/{row.id}"
        return response

    async def find(self, wanted: str, user: str) -> Stored | None:
        """By its id, or by this user's name for it."""
        if match := _ID.fullmatch(wanted):
            row = await self.queue.read(int(match[1]))
            row = row if row and secrets.compare_digest(row.secret, match[2]) else None
        else:
            row = await self._writer.commit(partial(store.by_name, user=user, name=wanted))
        return row

    async def wait(self, row: Stored, wait_s: float) -> Stored:
        return await self._read(row, wait_s) if wait_s and not row.outcome else row

    async def cancel(self, row: Stored) -> Stored:
        await self.queue.stop([row], State.CANCELLED, Reason(Code.CANCELLED, "The request was cancelled."))
        return await self._read(row)

    def boost(self, row: Stored) -> None:
        """It goes straight to the line. A restart takes the boost away."""
        if not row.outcome and (queue := self.queue.backlog.queues.get(key_of(row.queue))):
            scheduler = self._gateway.scheduler
            scheduler.credits.check(ticket_of(row, scheduler.rules), scheduler.rules, self.queue.now())
            self.queue.hand.bring(queue, row)
        if not (held := self.queue.hand.held.get(row.number)):
            raise Refused(Code.CANNOT_BOOST, "Only a ticket that waits in the line can be boosted.")
        self._gateway.dispatcher.boost(held.ticket)

    async def result(self, row: Stored) -> web.Response:
        """What a live caller would have got; or 202 and the ticket, until there is that."""
        view = await self.views.ticket(row)
        if not row.outcome:
            return _accepted(view)
        if reply := await self._writer.commit(Each(store.read_payloads, row.number)):
            head = reply_head(reply)
            response = web.Response(status=head.status, headers=head.headers, body=reply.body)
        elif view.reason:
            refusal = Refused(view.reason.code, view.reason.message)
            response = refusal_response(refusal, dialect_at(facts_of(row).path))
        else:
            raise _gone()
        response.headers.update(
            {"X-Queue-Ticket": row.id, "X-Queue-State": row.state, "X-Should-Retry": "false"}
        )
        return response

    async def delete(self, row: Stored) -> None:
        if not row.outcome:
            raise Refused(Code.WRONG_STATE, "It has no result yet. To cancel it, delete the ticket itself.")
        if row.batch is not None:
            raise Refused(Code.WRONG_STATE, "It is part of a batch, whose output file will hold its result.")
        await self.queue.forget([row])

    async def _add(self, new: Draft) -> Stored:
        """A repeat is answered even when a new request would be refused."""
        try:
            return (await self.queue.add([new]))[0]
        except Refused:
            user, key = new.ticket.user, new.idempotency_key
            if key and (first := await self._writer.commit(partial(store.by_key, user=user, key=key))):
                return first
            raise

    async def _read(self, row: Stored, wait_s: float = 0.0) -> Stored:
        found = await self.queue.read(row.number, wait_s)
        if not found or found.secret != row.secret:
            raise _gone()
        return found


def _accepted(view: TicketView) -> web.Response:
    retry_after_s = min(60, max(1, round((view.eta_s or 0.0) / 2)))
    headers = {"X-Queue-Ticket": view.id or "", "X-Queue-Tier": view.tier, "Retry-After": str(retry_after_s)}
    return web.Response(
        status=202, headers=headers, body=msgspec.json.encode(view), content_type="application/json"
    )


def _gone() -> NotFound:
    return NotFound(Code.NOT_FOUND, "The result has been deleted, or is past durable.keep.")
