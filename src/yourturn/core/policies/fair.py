"""Fair order by virtual token counters (Sheng et al., "Fairness in Serving LLMs", OSDI 2024).

Each account counts the service it has had, over its weight, and the waiting account with the lowest
count goes next. Two accounts that both keep waiting therefore differ by no more than the cost of the
requests that they have running. There are three departures from the paper:

- A gateway cannot pace a request once it runs, so its expected cost is advanced at dispatch and
  corrected at the end. Otherwise tiny prompts with huge outputs would take every slot for free.
- One who returns is lifted to the floor less an allowance. The floor follows settled service only,
  so a guess that is later refunded cannot put a flood back in front of a newcomer.
- Accounts nest (team, user, end user), so inventing names under an account gains it nothing.
"""

import itertools
import math
from collections.abc import Iterator

from yourturn.core.policies.account import Account
from yourturn.core.policies.base import Ahead, Policy
from yourturn.core.stats import Idle
from yourturn.core.ticket import Ticket


class Fair(Policy):
    allowance = 512.0  # The burst that a rest earns, in weighted tokens.

    def __init__(self) -> None:
        self._root = Account("", None)
        self._leaves: dict[Ticket, Account] = {}
        self._advances: dict[Ticket, float] = {}
        self._stamps = itertools.count()
        self._idle: Idle[Account] = Idle(keep_s=600)

    def price(self, cost: float) -> float:
        """What a request of this cost adds to its accounts."""
        return cost

    def add(self, ticket: Ticket) -> None:
        account = self._root
        for share in ticket.shares:
            parent, account = account, account.child(share.name)
            account.weight = share.weight
            if not account.waiting:
                lowest = parent.floor - self.allowance / account.weight
                account.settled = max(account.settled, lowest - account.advanced)
                account.rank = (account.counter, next(self._stamps))
                parent.queue.add(account)
            account.waiting += 1
            account.backlog += ticket.cost
        account.tickets.add(ticket)
        self._leaves[ticket] = account
        self._idle.wake(account)

    def remove(self, ticket: Ticket, now: float) -> None:
        self._dequeue(ticket)
        self._release(ticket, now)

    def peek(self) -> Ticket:
        account = self._root
        while account.queue:
            account = account.queue[0]
        return account.tickets[0]

    def front(self) -> Iterator[Ticket]:
        return self._root.front()

    def start(self, ticket: Ticket, cost: float, now: float) -> None:
        self._dequeue(ticket)
        for account, parent in self._leaves[ticket].upward():
            parent.floor = max(parent.floor, account.settled)
            account.running += 1
            account.drift += (cost / ticket.cost - account.drift) / 4
        self._advances[ticket] = 0.0
        self.charge(ticket, cost)

    def charge(self, ticket: Ticket, cost: float) -> None:
        if ticket in self._advances:
            self._book(ticket, advance=self.price(cost), settle=0.0)

    def settle(self, ticket: Ticket, cost: float, now: float) -> None:
        if ticket in self._advances:
            for account, _ in self._leaves[ticket].upward():
                account.running -= 1
            self._book(ticket, advance=0.0, settle=self.price(cost) if cost else 0.0)
            del self._advances[ticket]
            self._release(ticket, now)

    def ahead(self, ticket: Ticket) -> Ahead:
        """At each level, a rival is served until its counter passes where ours will be by then."""
        leaf = self._leaves[ticket]
        tickets = own = leaf.tickets.index(ticket)
        cost = own * leaf.mean_cost
        service = own * self.price(leaf.mean_cost)
        for account, parent in leaf.upward():
            goal = account.counter + service / account.weight
            for rival in parent.queue:
                if rival.counter > goal:
                    break
                if rival is not account:
                    price = self.price(rival.mean_cost)
                    turns = (goal - rival.counter) * rival.weight / price
                    wins_tie = rival.rank < account.rank
                    served = min(rival.waiting, math.floor(turns) + 1 if wins_tie else math.ceil(turns))
                    tickets += served
                    cost += served * rival.mean_cost
                    service += served * price
        return Ahead(tickets, own, cost)

    def forget(self, now: float) -> None:
        for leaf in self._idle.expired(now):
            leaf.prune()

    def _dequeue(self, ticket: Ticket) -> None:
        leaf = self._leaves[ticket]
        leaf.tickets.remove(ticket)
        for account, parent in leaf.upward():
            account.waiting -= 1
            account.backlog -= ticket.cost
            if not account.waiting:
                account.backlog, account.drift = 0.0, 1.0
                parent.queue.remove(account)

    def _book(self, ticket: Ticket, advance: float, settle: float) -> None:
        change, self._advances[ticket] = advance - self._advances[ticket], advance
        for account, parent in self._leaves[ticket].upward():
            account.settled += settle / account.weight
            account.advanced = account.advanced + change / account.weight if account.running else 0.0
            if account.waiting and account.counter != account.rank[0]:
                parent.queue.remove(account)
                account.rank = (account.counter, next(self._stamps))
                parent.queue.add(account)

    def _release(self, ticket: Ticket, now: float) -> None:
        leaf = self._leaves.pop(ticket)
        if not leaf.waiting and not leaf.running:
            self._idle.rest(leaf, now)
