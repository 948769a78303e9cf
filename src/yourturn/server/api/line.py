"""The front of the line, at a cost that hardly grows with its length.

One pass, shared by all callers, sorts the open tickets into strands: those of one caller that start in the
order they are in. The front is then a merge of the strands by position, so few tickets need a forecast.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import chain, islice
from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace

from yourturn.core.ticket import Ticket
from yourturn.jobs.submission import OPEN, Entry, Member, Submission
from yourturn.jobs.tickets import anonymous
from yourturn.server.api import reading
from yourturn.server.api.context import Api
from yourturn.server.api.strangers import discreet
from yourturn.server.auth import Principal
from yourturn.store.durable import Stored
from yourturn.types.pulse import Line
from yourturn.types.tickets import State, TicketView

_Item = Ticket | Stored | Submission

_PAGE, _LARGEST_PAGE = 50, 200
_STRANDS_MERGED = 200


class _Traits(NamedTuple):
    """What a call can filter by. In a filter, None is anything."""

    kind: str | None
    state: str | None
    user: str | None
    tier: str | None

    def admits(self, other: "_Traits") -> bool:
        return all(mine in (None, theirs) for mine, theirs in zip(self, other, strict=True))


class _Strand(NamedTuple):
    traits: _Traits
    items: list[_Item]


async def line(api: Api, request: web.Request, who: Principal) -> Line:
    """Running tickets, then the first of those waiting by position, then held ones: for showing often.

    `kind` is request, durable or job, and `state` is waiting, running or held. Under keys, only an admin
    gets others' tickets.
    """
    wanted = _Traits(
        reading.choice(request, "kind", "job", "request", "durable"),
        reading.choice(request, "state", "waiting", "running", "held"),
        reading.text(request, "user"),
        reading.text(request, "tier"),
    )
    limit, shared = min(reading.page_size(request, _PAGE), _LARGEST_PAGE), api.pulse.shared

    async def sort() -> tuple[float, list[_Strand]]:
        return api.pulse.now(), _strands(api)

    at, strands = await shared.get("strands", sort)

    async def make() -> Line:
        found = [s for s in strands if wanted.admits(s.traits) and (who.open_mode or _owns(who, s.items[0]))]
        running, waiting, held = ([s for s in found if s.traits.state == state] for state in _SHOWN)
        reader = _Reader(api, who, wanted.state)
        tickets = await reader.first(running, limit) + await reader.by_position(waiting, limit)
        tickets += await reader.first(held, max(0, limit - sum(t.state is State.WAITING for t in tickets)))
        started = [t for t in tickets if _listed_as(t.state) is State.RUNNING]
        queued = [t for t in tickets if _listed_as(t.state) is not State.RUNNING]
        tickets = started[:limit] + one_to_a_place(queued)[:limit]
        total = sum(len(strand.items) for strand in found) - reader.gone + _stored(api, who, wanted)
        all_waiting, all_running = api.pulse.open_tickets()
        return Line(at=at, tickets=tickets, total=total, waiting=all_waiting, running=all_running)

    return await shared.get(("line", wanted, limit, who.viewpoint), make, at)


_SHOWN = (State.RUNNING, State.WAITING, State.HELD)


def _strands(api: Api) -> list[_Strand]:
    """Higher tiers come first, and within one the strand that has waited longest."""
    found: defaultdict[tuple[str, State, str, str, Hashable], list[_Item]] = defaultdict(list)
    for t in api.gateway.scheduler.open.values():
        if not t.durable:
            found["request", t.state, t.user, t.tier, (t.end_user, t.submitter, t.model, t.standing)].append(
                t
            )
    for held in api.durable.queue.hand.held.values():
        t, row = held.ticket, held.row
        found["durable", t.state, t.user, t.tier, (row.queue, row.submitter)].append(row)
    front = (job.submission for job in api.jobs.scheduler.front(_LARGEST_PAGE) if isinstance(job, Member))
    for submission in dict.fromkeys(chain(front, api.jobs.book.open.values())):
        if submission.members:
            t = submission.lead
            found["job", _listed_as(t.state), t.user, t.tier, submission.owner].append(submission)
    rank = {tier: at for at, tier in enumerate(api.gateway.scheduler.rules.tiers)}
    strands = [_Strand(_Traits(*key[:4]), items) for key, items in found.items() if key[1] in OPEN]
    return sorted(strands, key=lambda strand: rank.get(strand.traits.tier or "", len(rank)))


class _Reader:
    """Strands may be seconds old, so each ticket is taken for what it is now."""

    def __init__(self, api: Api, who: Principal, state: str | None) -> None:
        self._api, self._who, self._state = api, who, state
        self.gone = 0  # How many no longer match.

    async def first(self, strands: list[_Strand], limit: int) -> list[TicketView]:
        """Jobs first, and each strand's first before any strand's second."""
        ranked = (
            (strand.traits.kind != "job", at, number, item)
            for number, strand in enumerate(strands)
            for at, item in enumerate(strand.items[:limit])
        )
        return [view for *_, item in heapq.nsmallest(limit, ranked) if (view := await self._read(item))]

    async def by_position(self, strands: list[_Strand], limit: int) -> list[TicketView]:
        """Those that have started meanwhile come too, and take up none of the `limit`."""
        rests = [iter(strand.items) for strand in islice(strands, _STRANDS_MERGED)]
        heads: list[tuple[float, int, TicketView]] = []
        found: list[TicketView] = []

        async def advance(number: int) -> None:
            for item in rests[number]:
                if (view := await self._read(item)) and view.state is State.WAITING:
                    heapq.heappush(heads, (_turn(view)[1], number, view))
                    return
                if view:
                    found.append(view)

        for number in range(len(rests)):
            await advance(number)
        for _ in range(limit):
            if not heads:
                break
            _, number, view = heapq.heappop(heads)
            found.append(view)
            await advance(number)
        return found

    async def _read(self, item: _Item) -> TicketView | None:
        if not isinstance(item, Submission) or item.members:
            view = await _view(self._api, self._who, item)
            if view.state in OPEN and self._state in (None, _listed_as(view.state)):
                return discreet(view)
        self.gone += 1
        return None


def one_to_a_place(tickets: list[TicketView]) -> list[TicketView]:
    """In turn order. Each position is forecast alone while the line moves, so two can come out the same."""
    last: defaultdict[tuple[bool, str | None], int] = defaultdict(int)
    placed = []
    for ticket in sorted(tickets, key=_turn):
        if ticket.position:
            its_line = ticket.job is not None, ticket.model
            last[its_line] = max(ticket.position, last[its_line] + 1)
            ticket = replace(ticket, position=last[its_line])
        placed.append(ticket)
    return sorted(placed, key=_turn)


def _listed_as(state: State) -> State:
    return State.RUNNING if state is State.STOPPING else state


async def _view(api: Api, who: Principal, item: _Item) -> TicketView:
    if isinstance(item, Ticket):
        return await api.gateway.dispatcher.register.view(item, with_id=who.owns(item))
    if isinstance(item, Submission):
        view = await api.jobs.views.ticket(Entry.whole(item))
        return view if who.owns_job(item.owner) else anonymous(view)
    view = await api.durable.views.ticket(item, with_id=who.owns_stored(item))
    return view if item.number in api.durable.queue.hand.held else replace(view, state=State.DONE)


def _owns(who: Principal, item: _Item) -> bool:
    if isinstance(item, Ticket):
        return who.owns(item)
    return who.owns_job(item.owner) if isinstance(item, Submission) else who.owns_stored(item)


def _stored(api: Api, who: Principal, wanted: _Traits) -> int:
    """Durable requests that are behind the line, in the store."""
    rules = api.gateway.scheduler.rules
    named = None if who.admin or who.open_mode or not who.sender.named else who.sender.identify()
    return sum(
        queue.stored
        for key, queue in api.durable.queue.backlog.queues.items()
        if who.sees_user(key.user)
        and named in (None, (key.user, key.end_user))
        and wanted.admits(_Traits("durable", "waiting", key.user, rules.tier_for(key.user, key.asked_tier)))
    )


def _turn(ticket: TicketView) -> tuple[int, float]:
    if ticket.state is State.WAITING:
        return 1, ticket.position or math.inf
    return (2, math.inf) if ticket.state is State.HELD else (0, 0)
