"""One queued request, from each start of its ticket to the engine's last byte."""

import asyncio
from collections.abc import Mapping

import msgspec

from yourturn.core.ticket import Ticket
from yourturn.gateway.caller import Audience, Headers
from yourturn.gateway.dialects.base import NDJSON, SSE, Meter
from yourturn.gateway.dispatcher import Dispatcher
from yourturn.gateway.headers import to_caller
from yourturn.gateway.intake import Inbound
from yourturn.gateway.merge.courier import ride
from yourturn.gateway.scanner import Scanner, read_event, read_tail
from yourturn.gateway.upstream import NoDescriptor, NotSent, Reply, UpstreamError
from yourturn.gateway.watch import Watch
from yourturn.types.errors import Refused
from yourturn.types.reasons import Code, Reason
from yourturn.types.status import BackendState
from yourturn.types.tickets import State, Usage

_MOST_HELD = 1 << 20  # Of a reply that is not a stream. Holding it whole keeps a failure's status code.
_TAIL = 4096
_MOST_OVERLOADS = 8


class Relay:
    def __init__(
        self,
        ticket: Ticket,
        inbound: Inbound,
        caller: Audience,
        dispatcher: Dispatcher,
        watches: Mapping[str, Watch],
    ) -> None:
        self._ticket, self._inbound, self._caller = ticket, inbound, caller
        self._dispatcher, self._watches = dispatcher, watches
        self._dialect = inbound.endpoint.dialect
        self._meter = Meter()
        self._turn: asyncio.Future[None] | None = None
        self._attempt: asyncio.Timeout | None = None  # Its deadline is how an attempt is interrupted.
        self._overloads = 0
        self._usage_rejected = False
        self._answered = False  # The engine's own last word is on its way to the caller.
        self._last_bytes = b""  # Sent after the ticket is settled, so a slow reader holds no slot for them.

    async def follow(self) -> None:
        """Until the ticket has ended. `on_change` must be called whenever the dispatcher tells of it."""
        while not self._ticket.ended:
            await self._take_turn()

    def on_change(self) -> None:
        if self._turn and not self._turn.done():
            self._turn.set_result(None)
        # An attempt is interrupted by a cancel, a shutdown, a stall or an abort.
        if self._attempt and (self._ticket.ended or self._ticket.recalled) and not self._attempt.expired():
            self._attempt.reschedule(0)

    async def _take_turn(self) -> None:
        ticket = self._ticket
        if ticket.state is State.WAITING:
            self._turn = asyncio.get_running_loop().create_future()
            await self._turn
            return
        if ticket.recalled:
            self._meter = self._meter if ticket.shown else Meter()
            self._dispatcher.scheduler.give_up(ticket, self._dispatcher.now())
            self._dispatcher.advance()
            return
        if not (watch := self._watches.get(ticket.backend or "")):  # A reload has just removed it.
            self._requeue()
            return
        try:
            with watch.borrowed(for_work=True):
                async with asyncio.timeout(None) as self._attempt:
                    try:
                        await self._send(watch)
                    finally:
                        self._attempt = None
        except TimeoutError:
            pass  # It was interrupted, and its ticket says why.
        except NoDescriptor:
            self._requeue(overloaded=True)
        except NotSent as error:
            watch.went_away(BackendState.DOWN, str(error))
            self._requeue()
        except UpstreamError as error:
            watch.doubt()
            self._engine_failed(error)

    def _engine_failed(self, error: UpstreamError) -> None:
        self._settle(State.FAILED, Reason(Code.ENGINE_FAILED, f"The engine did not finish: {error}."))

    def _bears_overload(self) -> bool:
        return self._overloads < _MOST_OVERLOADS

    def _overloaded(self, status: int) -> None:
        self._overloads += 1
        self._requeue(overloaded=True)

    def _reply_begins(self) -> None: ...

    async def _send(self, watch: Watch) -> None:
        if self._ticket.bundle:
            await self._send_merged(watch)
            return
        adapter, inbound = watch.adapter, self._inbound
        hide_usage = adapter.needs_usage_option and inbound.lacks_usage and not self._usage_rejected
        rules = self._dispatcher.scheduler.rules
        priority = watch.priority(rules.levels.get(self._ticket.tier, 0), len(rules.tiers))
        outbound = inbound.outbound(rules.aliases, ask_for_usage=hide_usage, priority=priority)
        async with watch.upstream.send(inbound.method, *outbound, reuse=adapter.reuses_connections) as reply:
            if reply.status in (502, 503, 504):
                watch.doubt()
            elif reply.status == 200 and self._usage_rejected:  # So it was our option, and not the request.
                adapter.needs_usage_option = False
            content_type = reply.readable_type
            if reply.status == 200 and content_type in (SSE, NDJSON):
                turned_away = adapter.overload_frame
                first = await reply.read() if turned_away else b""
                if turned_away and turned_away.match(first) and self._bears_overload():
                    self._overloaded(min(adapter.overload_statuses))
                else:
                    await self._relay_stream(reply, content_type, hide_usage, first)
                return
            is_json = content_type == "application/json"
            start, whole = (
                await reply.read_up_to(_MOST_HELD) if is_json or reply.status >= 300 else (b"", False)
            )
            if is_json and reply.status in adapter.overload_statuses and self._bears_overload():
                self._overloaded(reply.status)
            elif hide_usage and reply.status in (400, 422) and b"stream_options" in start:
                self._usage_rejected = True
                self._requeue()
            elif self._caller.opened:
                refusal = Refused(Code.ENGINE_ERROR, _quote_engine(reply.status, start))
                self._finish(self._dialect.error_frame(refusal), _answered_with(reply.status))
            else:
                await self._relay_body(reply, start, whole)

    async def _send_merged(self, watch: Watch) -> None:
        """The engine's headers describe the whole, so none is passed on."""
        bundle = self._ticket.bundle
        if bundle and (part := await ride(self._ticket, self._inbound, watch, self._dispatcher)):
            self._progress(0)
            self._meter.tokens_in = part.tokens
            headers = [("Content-Type", "application/json"), ("X-Queue-Merged", str(bundle.items))]
            await self._open(200, headers, len(part.body))
            self._finish(part.body, None)

    async def _relay_stream(self, reply: Reply, content_type: str, hide_usage: bool, first: bytes) -> None:
        ticket, caller, meter = self._ticket, self._caller, self._meter
        if not caller.opened:
            await self._open(reply.status, to_caller(reply.headers), None)
            caller.frame_type = content_type
        framed = caller.frame_type
        scanner = Scanner(self._dialect, content_type, meter, hide_usage=hide_usage)
        unsent: list[bytes] = []
        begun = False

        def pass_on(chunk: bytes) -> bool:
            nonlocal begun
            passed = scanner.feed(chunk)
            if meter.seen > ticket.tokens_out or not _is_keepalive(passed):
                self._progress(meter.seen - ticket.tokens_out)
            if passed:
                if not begun:
                    begun = True
                    self._reply_begins()
                caller.frame_type = None if scanner.mid_frame else framed
                if not caller.write_now(passed):
                    unsent.append(passed)
            return not unsent

        if first:
            pass_on(first)
        while unsent or await reply.pour(pass_on):
            await caller.write(unsent.pop())
        last = scanner.finish()
        if self._dialect.stream_type and not (meter.complete or meter.failed or scanner.lost_track):
            raise UpstreamError("its stream ended early")
        self._finish(
            last, Reason(Code.ENGINE_ERROR, "The engine reported an error.") if meter.failed else None
        )

    async def _relay_body(self, reply: Reply, start: bytes, whole: bool) -> None:
        self._reply_begins()
        if reply.status < 300:
            self._progress(0)
        await self._open(reply.status, to_caller(reply.headers), len(start) if whole else reply.length)
        if whole:
            read_event(self._dialect, start, self._meter)
        else:
            await self._caller.write(start)
            tail, start = start[-_TAIL:], b""
            while chunk := await reply.read():
                tail = (tail + chunk)[-_TAIL:]
                self._progress(0)
                await self._caller.write(chunk)
            if self._dialect.has_tokens:
                read_tail(tail, self._meter)
        self._finish(start, _answered_with(reply.status) if reply.status >= 300 else None)

    def _progress(self, tokens: int) -> None:
        first = tokens and self._ticket.first_token_at is None
        self._dispatcher.scheduler.progress(self._ticket, tokens, self._dispatcher.now())
        if first:
            self._dispatcher.advance()

    async def _open(self, status: int, headers: Headers, length: int | None) -> None:
        ticket = self._ticket
        waited_ms = round(((ticket.started_at or ticket.arrived_at) - ticket.arrived_at) * 1000)
        await self._caller.open(status, [*headers, ("X-Queue-Wait-Ms", str(waited_ms))], length)

    def _finish(self, last_bytes: bytes, failure: Reason | None) -> None:
        self._answered, self._last_bytes = True, last_bytes
        self._settle(State.FAILED if failure else State.DONE, failure)

    def _requeue(self, *, overloaded: bool = False) -> None:
        self._dispatcher.scheduler.requeue(self._ticket, self._dispatcher.now(), overloaded=overloaded)
        self._dispatcher.advance()

    def _settle(self, state: State, reason: Reason | None = None) -> None:
        ticket, meter = self._ticket, self._meter
        if ticket.ended:
            return
        usage = None
        if meter.tokens_in is not None or meter.tokens_out is not None or meter.seen:
            exact = state is State.DONE and meter.tokens_in is not None and meter.tokens_out is not None
            tokens_out = max(meter.tokens_out or 0, 0 if exact else meter.seen)
            usage = Usage(max(0, meter.tokens_in or ticket.prompt_tokens), tokens_out, estimated=not exact)
        self._attempt = None
        self._dispatcher.settle(ticket, state, reason, usage)


def _is_keepalive(frames: bytes) -> bool:
    return all(line[:1] in (b"", b":") for line in frames.splitlines())


def _answered_with(status: int) -> Reason:
    """The engine's own words may quote the prompt, so they go to the caller and are not kept."""
    return Reason(Code.ENGINE_ERROR, f"The engine answered {status}.")


def _quote_engine(status: int, body: bytes) -> str:
    """The engine's refusal, for a caller whose stream we had already opened."""
    try:
        error = msgspec.json.decode(body)
        error = error.get("error", error)
        said = error.get("message", error) if isinstance(error, dict) else error
    except (ValueError, AttributeError, RecursionError):
        said = body.decode(errors="replace")
    if status < 300:
        said = "its reply was not the stream that was asked for"
    return f"The engine answered {status}: {str(said)[:1000]}"
