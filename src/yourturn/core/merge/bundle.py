"""Tickets that run as one request."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from yourturn.core.stats import Ratio
from yourturn.core.ticket import Ticket
from yourturn.types.tickets import Usage


class Bundle:
    """It holds one place in a window, through a stand-in, for as long as any member is left."""

    def __init__(self, members: Sequence[Ticket]) -> None:
        self.members = dict.fromkeys(members)
        self.items = sum(ticket.work.items for ticket in members)
        self.finished = False
        self.deserters: set[str] = set()  # Users who left it unanswered. Their input may still be in it.
        work = replace(members[0].work, items=self.items)
        self.stand_in = replace(members[0], work=work, bundle=self)
        # Time on the engine is shared by the size of the prompts, or where there are none by items.
        weights = [ticket.work.text_bytes or ticket.work.items for ticket in members]
        total = sum(weights)
        for ticket, weight in zip(members, weights, strict=True):
            ticket.bundle, ticket.part = self, weight / total

    def leave(self, ticket: Ticket, finished: bool) -> None:
        del self.members[ticket]
        ticket.bundle, ticket.part = None, 1.0
        self.finished |= finished
        if ticket.ended and not finished:
            self.deserters.add(ticket.user)
        if ticket.usage:
            so_far = self.stand_in.usage.tokens_in if self.stand_in.usage else 0
            self.stand_in.usage = Usage(so_far + ticket.usage.tokens_in, 0)


class Sizes:
    """What one backend has been sent of the requests that could be merged. One that went alone counts."""

    def __init__(self) -> None:
        self.batches: Counter[int] = Counter()  # By their items.
        self.requests = 0
        self.splits = 0
        self.recent_size, self.recent_fill = Ratio(100), Ratio(100)

    def add(self, members: Sequence[Ticket], max_size: int) -> None:
        items = sum(ticket.work.items for ticket in members)
        self.batches[items] += 1
        self.requests += len(members)
        self.recent_size.add(items)
        self.recent_fill.add(min(items, max_size), max_size)
