"""First come, first served: what an engine does by itself."""

from collections.abc import Iterator
from operator import attrgetter

from sortedcontainers import SortedKeyList

from yourturn.core.policies.base import Ahead, Policy
from yourturn.core.ticket import Ticket


class Fifo(Policy):
    def __init__(self) -> None:
        self._tickets: SortedKeyList[Ticket, int] = SortedKeyList(key=attrgetter("seq"))
        self._cost = 0.0

    def add(self, ticket: Ticket) -> None:
        self._tickets.add(ticket)
        self._cost += ticket.cost

    def remove(self, ticket: Ticket, now: float) -> None:
        self._tickets.remove(ticket)
        self._cost = self._cost - ticket.cost if self._tickets else 0.0

    def peek(self) -> Ticket:
        return self._tickets[0]

    def front(self) -> Iterator[Ticket]:
        return self._tickets.islice(0, 1)

    def ahead(self, ticket: Ticket) -> Ahead:
        rank = self._tickets.index(ticket)
        return Ahead(rank, 0, rank * self._cost / len(self._tickets))
