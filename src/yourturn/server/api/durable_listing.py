"""The durable requests' part of the list of tickets."""

import heapq
from collections import Counter
from functools import partial

from yourturn.core.backlog import Backlog, Queue
from yourturn.gateway.durable.desk import Desk
from yourturn.server.auth import Principal
from yourturn.store import durable as store
from yourturn.store.durable import Filter, Stored
from yourturn.store.job_history import Search
from yourturn.types.tickets import State

_ENDED = (State.DONE, State.FAILED, State.CANCELLED, State.EXPIRED)
_ROWS_A_READ = 500


def queues_seen_by(who: Principal, backlog: Backlog) -> list[Queue]:
    """Those that count in this caller's totals. A key that names someone sees that one's alone."""
    named = None if who.sees_all or not who.sender.named else who.sender.identify()
    return [
        queue
        for key, queue in backlog.queues.items()
        if who.sees_user(key.user) and named in (None, (key.user, key.end_user))
    ]


class DurableListing:
    """The store takes running requests for waiting ones. Those in the line are all in memory."""

    def __init__(self, desk: Desk, who: Principal, search: Search) -> None:
        self._queue, self._who, self._search = desk.queue, who, search
        owner = None if who.admin or (who.open_mode and not search.name) else who.sender.account
        self._filter = Filter((), search.user, owner, named=bool(search.name))

    async def by_arrival(self, after: int, limit: int) -> list[Stored]:
        states = [state for state in (State.WAITING, *_ENDED) if state in self._search.states]
        running = [row for row in self._in_hand() if row.number > after and self._state(row) is State.RUNNING]
        found = {row.number: row for row in [*running, *await self._read(states, after, limit)]}
        return sorted(found.values())[:limit]

    async def by_turn(self, limit: int) -> tuple[list[Stored], int]:
        """Those that are likely to be first, and how many match. Only the ended ones listed are counted."""
        in_hand, seen = self._in_hand(), Counter[str]()

        def rank(row: Stored) -> int:
            seen[row.queue] += (waits := self._state(row) is State.WAITING)
            return seen[row.queue] if waits else 0

        rows = heapq.nsmallest(limit, in_hand, key=rank)
        stored = self._count_stored() if State.WAITING in self._search.states else 0
        # The count knows neither requests' names nor which proxy key sent them.
        sender = self._who.sender
        uncounted = self._search.name or (sender.names_users and not (sender.named or self._who.sees_all))
        if len(rows) < limit and (stored or uncounted) and State.WAITING in self._search.states:
            more = [row for row in await self._read([State.WAITING], 0, limit) if row not in rows]
            rows, stored = rows + more, max(stored, len(more))
        ended = await self._read([s for s in _ENDED if s in self._search.states], 0, limit, newest=True)
        return rows + ended, len(in_hand) + stored + len(ended)

    async def _read(
        self, states: list[State], after: int, limit: int, *, newest: bool = False
    ) -> list[Stored]:
        found: list[Stored] = []
        page = partial(
            store.page, only=self._filter._replace(states=states), limit=_ROWS_A_READ, newest=newest
        )
        while states and self._queue.quota.used and len(found) < limit:
            rows = await self._queue.writer.commit(partial(page, after=after))
            found += filter(self._matches, rows)
            if len(rows) < _ROWS_A_READ:
                break
            after = rows[-1].number
        return found[:limit]

    def _in_hand(self) -> list[Stored]:
        return [held.row for held in self._queue.hand.held.values() if self._matches(held.row)]

    def _count_stored(self) -> int:
        if self._filter.named:
            return 0
        queues = queues_seen_by(self._who, self._queue.backlog)
        return sum(queue.stored for queue in queues if self._filter.user in (None, queue.key.user))

    def _state(self, row: Stored) -> State:
        held = None if row.outcome else self._queue.hand.held.get(row.number)
        return State.RUNNING if held and held.ticket.started_at is not None else State(row.state)

    def _matches(self, row: Stored) -> bool:
        return (
            self._state(row) in self._search.states
            and self._filter.user in (None, row.user_name)
            and self._filter.owner in (None, row.user_name, row.submitter)
            and (self._who.open_mode or self._who.owns_stored(row))
            and self._search.names(row.name)
        )
