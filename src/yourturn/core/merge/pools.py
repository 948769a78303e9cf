"""Waiting tickets that could share a request: how long they are held for company, and who goes along."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from yourturn.core.backend import Backend
from yourturn.core.ledger import Ledger
from yourturn.core.line import Line
from yourturn.core.merge.faults import Faults
from yourturn.core.rules import Holder
from yourturn.core.ticket import Ticket

MOST_BYTES = 16 << 20  # Of the bodies in one bundle.
_LOOK_AHEAD = 4  # Times `max_size`.
_DEADLINE_MARGIN_S = 0.1  # Timers are late, and a ticket must not expire for having been held.


@dataclass(slots=True, eq=False)
class Pool:
    """Its tickets have one tier and one lane, so their bundle has the claim that each of them has."""

    key: Hashable
    full_at: int = 0  # Items.
    items: int = 0
    size_bytes: int = 0
    tickets: dict[Ticket, float] = field(default_factory=dict)  # And until when each may be held.
    ripe: set[Ticket] = field(default_factory=set)

    @property
    def held(self) -> bool:
        return not self.ripe and self.items < self.full_at and self.size_bytes < MOST_BYTES


class Pools:
    def __init__(self, ledger: Ledger) -> None:
        self.faults = Faults()
        self.pool_of: dict[Ticket, Pool] = {}
        self._ledger = ledger
        self._pools: dict[Hashable, Pool] = {}
        self._calendar: list[tuple[float, int, Ticket]] = []  # A heap. Tickets that have left drop out late.
        self._stamps = itertools.count()

    def add(self, ticket: Ticket, line: Line, now: float) -> None:
        """A durable ticket's hold begins as it leaves the store, since its company is just behind it."""
        work = ticket.work
        if not work.merge_key:
            return
        merging = [rules for backend in line.route.backends if (rules := backend.window.rules.merge)]
        if not merging:
            return
        most = self.faults.most_items(ticket, min(rules.max_size for rules in merging))
        key = line, work.merge_key, ticket.standing, ticket.group, ticket.durable, ticket.cohort, most
        pool = self.pool_of[ticket] = self._pools.get(key) or self._pools.setdefault(key, Pool(key))
        due_at = (now if ticket.durable else ticket.arrived_at) + min(rules.max_delay_s for rules in merging)
        pool.full_at = most
        pool.tickets[ticket] = due_at = min(due_at, ticket.deadline_at - _DEADLINE_MARGIN_S)
        pool.items += work.items
        pool.size_bytes += work.size_bytes
        if due_at <= now or ticket.cohort or len(merging) < len(line.route.backends):
            pool.ripe.add(ticket)
        else:
            heapq.heappush(self._calendar, (due_at, next(self._stamps), ticket))

    def remove(self, ticket: Ticket) -> None:
        if pool := self.pool_of.pop(ticket, None):
            del pool.tickets[ticket]
            pool.ripe.discard(ticket)
            pool.items -= ticket.work.items
            pool.size_bytes -= ticket.work.size_bytes
            if not pool.tickets:
                del self._pools[pool.key]

    def holds(self, ticket: Ticket) -> bool:
        return ticket in self.pool_of and self.pool_of[ticket].held

    def held_until(self, ticket: Ticket) -> float:
        return min(self.pool_of[ticket].tickets.values())

    def leaders(self, tickets: Iterable[Ticket]) -> Iterator[Ticket]:
        """Those that want a place now: none that is held, and only the first of each pool."""
        seen: set[Pool | None] = set()
        for ticket in tickets:
            pool = self.pool_of.get(ticket)
            if not (pool and (pool.held or pool in seen)):
                yield ticket
            seen.add(pool)

    def hurry(self, ticket: Ticket) -> None:
        self.pool_of[ticket].ripe.add(ticket)

    def ripen(self, now: float) -> None:
        while self.next_at <= now:
            self.hurry(heapq.heappop(self._calendar)[2])

    @property
    def next_at(self) -> float:
        """When the next hold ends."""
        while self._calendar:
            due_at, _, ticket = self._calendar[0]
            if ticket in self.pool_of and self.pool_of[ticket].tickets[ticket] == due_at:
                return due_at
            heapq.heappop(self._calendar)
        return math.inf

    def gather(self, first: Ticket, line: Line, backend: Backend) -> list[Ticket]:
        """The ticket whose turn it is, and those that go with it."""
        pool, merge = self.pool_of.get(first), backend.window.rules.merge
        if not (pool and merge):
            return [first]
        most = self.faults.most_items(first, merge.max_size)
        items, size_bytes = most, MOST_BYTES
        members: dict[Ticket, None] = {}
        starting: Counter[Holder] = Counter()
        shut: set[str] = set()
        for ticket in itertools.chain([first], _in_order(pool, first, line, items, shut)):
            work = ticket.work
            if members and (
                ticket in members
                or work.items > items
                or work.size_bytes > size_bytes
                or line.changed_lane(ticket)
                or (ticket.moved and backend.health.ejections)
                or not self.faults.may_share(first, ticket)
                or self.faults.most_items(ticket, most) < most
            ):
                continue
            if limit := self._ledger.at_running_limit(ticket, line.rules, starting):
                shut.add(limit[0].account)
                continue
            members[ticket] = None
            starting.update(holder for holder, _ in line.rules.limits(ticket.user))
            items, size_bytes = items - work.items, size_bytes - work.size_bytes
            if items <= 0:
                break
        self.faults.sent(members)
        backend.sizes.add(list(members), merge.max_size)
        return list(members)


def _in_order(pool: Pool, first: Ticket, line: Line, items: int, shut: set[str]) -> Iterator[Ticket]:
    """In fair order, if they cannot all go. Room that is left after a bounded search goes by arrival."""
    most = _LOOK_AHEAD * items
    if pool.items > items:
        ahead = itertools.islice(line.policy(first).in_order([first.group], shut), most)
        yield from (ticket for ticket in ahead if ticket in pool.tickets)
    yield from itertools.islice(pool.tickets, most)
