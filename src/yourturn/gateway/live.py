"""A request whose caller stays on the connection, and which ends if they leave."""

import asyncio

from yourturn.gateway.caller import Caller, ReaderStalled
from yourturn.gateway.dialects.base import SSE
from yourturn.gateway.open_webui import StatusLine
from yourturn.gateway.relay import Relay
from yourturn.gateway.updates import keep_posted
from yourturn.gateway.wishes import Wishes
from yourturn.types.errors import Refused
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State


class LiveRelay(Relay):
    _caller: Caller
    _updates: asyncio.Task[None] | None = None
    _status: StatusLine | None = None

    async def run(self, wishes: Wishes) -> None:
        ticket, caller = self._ticket, self._caller
        self._dispatcher.submit(ticket, self.on_change)
        try:
            self._describe_ticket()
            postable = ticket.work.streams and self._dialect.stream_type == SSE
            if postable and (wishes.updates or ticket.state is State.WAITING):
                self._status = StatusLine() if wishes.status_line else None
                self._updates = asyncio.create_task(
                    keep_posted(ticket, caller, self._dispatcher, self._status, asked=wishes.updates)
                )
            await self.follow()
            self._stop_updates()
            await self._say_last_word()
        except ReaderStalled:
            self._settle(
                State.CANCELLED, Reason(Code.READER_STALLED, "The caller stopped reading the reply.")
            )
        except ConnectionError:
            self._caller_left()
        except asyncio.CancelledError:
            self._caller_left()
            raise
        finally:
            self._stop_updates()
            self._settle(State.FAILED, Reason(Code.INTERNAL_ERROR, "The gateway failed. See its log."))

    def _describe_ticket(self) -> None:
        ticket, headers, scheduler = self._ticket, self._caller.response.headers, self._dispatcher.scheduler
        headers["X-Queue-Ticket"], headers["X-Queue-Tier"] = ticket.id, ticket.tier
        if ticket.wants_boost:
            left = scheduler.credits.left(ticket.user, scheduler.rules, self._dispatcher.now())
            headers["X-Queue-Boosts-Left"] = str(left or 0)

    async def _say_last_word(self) -> None:
        if self._answered or not (reason := self._ticket.reason):
            await self._caller.write(self._last_bytes)
            await self._caller.close()
            return
        refusal = Refused(reason.code, reason.message)
        if refusal.status in (429, 503):
            refusal.retry_after_s = self._dispatcher.scheduler.retry_after_s(
                self._dispatcher.now(), self._ticket
            )
        await self._caller.refuse(refusal, self._dialect)

    def _caller_left(self) -> None:
        if self._meter.complete and not self._meter.failed:  # SDKs hang up as soon as they see the end.
            self._settle(State.DONE)
        else:
            self._settle(State.CANCELLED, Reason(Code.CALLER_LEFT, "The caller closed the connection."))

    def _reply_begins(self) -> None:
        self._stop_updates()

    def _stop_updates(self) -> None:
        if self._updates:
            self._updates.cancel()
            self._updates = None
            if self._status:
                self._caller.preface = self._status.hide()
