"""What every policy shares: waiting tickets on a tree of accounts, which a subclass ranks."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import ClassVar, NamedTuple

from yourturn.core.policies.account import Account, Entry, Rank
from yourturn.core.rules import Rules
from yourturn.core.stats import MOST_IDLE_USERS, Idle, Shares
from yourturn.core.ticket import Group, Ticket

_Walk = Iterator[tuple[Rank, Ticket]]
_IDLE_KEPT_S = 600


class Ahead(NamedTuple):
    """The waiting work that goes before a ticket, if nothing else arrives."""

    tickets: int = 0
    own: int = 0  # How many of them are the same caller's.
    cost: float = 0.0
    higher: int = 0  # How many of them are in higher tiers.

    def plus(self, more: "Ahead") -> "Ahead":
        return Ahead(self.tickets + more.tickets, self.own, self.cost + more.cost, self.higher + more.higher)


class Overtaker(NamedTuple):
    """Work that is yet to arrive, and will go before a ticket that already waits."""

    rate: float  # Cost a second.
    most: float  # The cost after which it stops going first.


@dataclass(slots=True)
class Context:
    """What the tiers of one line have in common."""

    rules: Rules
    size: Callable[[Ticket], float]  # By what has been learned so far.
    use: Shares[str] = field(default_factory=lambda: Shares(half_life_s=300))  # Of recent service, by user.


class Policy(ABC):
    """Orders the tickets of one tier. Their `cost`, `group` and `shares` stay put while they wait."""

    strict: ClassVar[bool] = True  # Whether a higher tier always goes first.

    def __init__(self, context: Context) -> None:
        self._context = context
        self._root = Account("", None)
        self._leaves: dict[Ticket, Account] = {}
        self._entries: dict[Ticket, Entry] = {}
        self._paused: dict[str, Account] = {}
        self._idle: Idle[Account] = Idle(keep_s=_IDLE_KEPT_S, most=MOST_IDLE_USERS)

    def key(self, ticket: Ticket) -> float:
        """The order among one caller's own tickets, lowest first. Ties go by arrival."""
        return 0.0

    def price(self, cost: float) -> float:
        """What a ticket of this cost adds to its accounts."""
        return cost

    @abstractmethod
    def rank(self, account: Account, head: Entry) -> Rank:
        """An account's place among its rivals, given the first entry that it holds."""

    @abstractmethod
    def ahead(self, ticket: Ticket, groups: Collection[Group]) -> Ahead: ...

    def overtakers(self, ticket: Ticket, ahead: Ahead, now: float) -> list[Overtaker]:
        """Where a policy cannot say, calibration makes up for it."""
        return []

    def inflow(self, now: float) -> float:
        return self._root.inflow.rate(now)

    def arrived(self, ticket: Ticket, now: float) -> None:
        """A new ticket has been admitted, and may have started already."""
        for account in (self._leaves.get(ticket) or self._visit(ticket, now)).path():
            account.inflow.add(ticket.cost, now)

    def may_pass_peers(self, ticket: Ticket) -> bool:
        """Whether promoting it would be fair to the others who wait here."""
        return True

    def bill(self, ticket: Ticket, now: float) -> None:  # noqa: B027
        """A ticket of this tier has started from a higher one."""

    @property
    def groups(self) -> Collection[Group]:
        """Those with a ticket waiting whose user is not paused."""
        return self._root.queues.keys()

    @property
    def backlog(self) -> float:
        """The cost of all that waits."""
        return self._root.backlog * self._root.drift

    def add(self, ticket: Ticket) -> None:
        leaf, group = self._enter(ticket), ticket.group
        for account in leaf.path():
            account.waiting += 1
            account.counts[group] = account.counts.get(group, 0) + 1
            account.backlog += ticket.cost
        self._entries[ticket] = entry = (self.key(ticket), ticket.seq), ticket
        leaf.file(group, entry)
        self._refile(leaf)

    def remove(self, ticket: Ticket, now: float) -> None:
        """Take out a ticket that leaves without running."""
        self._refile(self._take(ticket))
        self._release(ticket, now)

    def peek(self, groups: Collection[Group]) -> Ticket | None:
        """The ticket of these groups whose turn it is."""
        return self._root.first(groups)

    def front(self, groups: Collection[Group]) -> Iterator[Ticket]:
        """The tickets that could be next without passing their own caller's, best first."""
        return filter(None, (leaf.first(groups) for leaf in self._root.leaves(groups)))

    def in_order(self, groups: Collection[Group], shut: Container[str] = ()) -> Iterator[Ticket]:
        """As they would go if each started. An account is passed over as soon as it is in `shut`."""
        return (ticket for _, ticket in self._walk(self._root, groups, shut))

    def held_back(self, tiers: Container[str]) -> Iterator[Ticket]:
        """The first of each account that is paused, among tickets whose own tier is one of these."""
        for account in self._paused.values():
            groups = [group for group in account.queues if group.tier in tiers]
            yield from islice((ticket for _, ticket in self._walk(account, groups, ())), 1)

    def everything(self, groups: Collection[Group]) -> Ahead:
        whole = [(self._root, 1.0)] if self._root.waiting else []
        parts = self._root.sample_leaves(groups) if self._paused else whole
        counts = [(times * leaf.count(groups), leaf) for leaf, times in parts]
        return Ahead(round(sum(n for n, _ in counts)), 0, sum(n * leaf.mean_cost for n, leaf in counts))

    def start(self, ticket: Ticket, cost: float, now: float) -> None:
        """Take out a ticket that now runs, at this expected cost."""
        leaf = self._take(ticket)
        for account in leaf.path():
            account.drift += (cost / ticket.cost - account.drift) / 4
        self._run(ticket, cost, now)

    def walk_in(self, ticket: Ticket, now: float) -> None:
        """`add` and `start` in one, for a ticket that finds nobody waiting."""
        for account in self._enter(ticket).path():
            account.drift = 1.0
        self._run(ticket, ticket.cost, now)

    def charge(self, ticket: Ticket, cost: float) -> None:  # noqa: B027
        """A running ticket has outgrown its expected cost."""

    def settle(self, ticket: Ticket, cost: float, now: float) -> None:
        """A ticket has stopped running. It may have started under a policy that this one replaced."""
        if leaf := self._leaves.get(ticket):
            for account in leaf.path():
                account.running -= 1
            self._settled(ticket, cost)
            self._refile(leaf)
            self._release(ticket, now)

    def pause(self, ticket: Ticket, name: str) -> None:
        """Pass over everything under this ticket's account of that name, until `resume`."""
        above = (parent for _, parent in self._leaves[ticket].upward())
        account = self._paused[name] = next(account for account in above if account.name == name)
        account.paused = True
        self._refile(account)

    def resume(self, name: str) -> None:
        if account := self._paused.pop(name, None):
            account.paused = False
            self._returns(account)
            self._refile(account)

    def sweep(self, now: float) -> None:
        """Called about once a second. Drops what is kept for callers who have long been idle."""
        for leaf in self._idle.expired(now):
            leaf.prune()

    def _walk(self, account: Account, groups: Collection[Group], shut: Container[str]) -> _Walk:
        """Rivals join the merge one at a time, so the first tickets cost little in any crowd."""
        if not account.queues:
            return
        if not account.children:
            shift = self._shift(account)
            queues = (queue for group, queue in account.queues.items() if group in groups)
            for (key, seq), item in heapq.merge(*queues):
                if isinstance(item, Ticket):
                    yield (key + shift, seq), item
            return
        heap: list[tuple[Rank, int, Ticket, Account, _Walk, float]] = []

        def draw(rival: Account, walk: _Walk, served: float) -> bool:
            if rival.name in shut or not (head := next(walk, None)):
                return False
            rank, ticket = head
            heapq.heappush(
                heap, (self._rank_after(rival, rank, served), ticket.seq, ticket, rival, walk, served)
            )
            return True

        rivals = account.rivals(groups)
        joins = (draw(rival, self._walk(rival, groups, shut), 0.0) for rival in rivals)
        any(joins)
        while heap:
            rank, _, ticket, rival, walk, served = heapq.heappop(heap)
            if rival.name not in shut:
                yield rank, ticket
                draw(rival, walk, served + self.price(ticket.cost))
            if not served:
                any(joins)

    def _shift(self, leaf: Account) -> float:
        """How far this caller's first ticket has moved since it came."""
        return 0.0

    def _rank_after(self, account: Account, head: Rank, served: float) -> Rank:
        """Where an account would stand after this much service, with a ticket of that rank next."""
        return head

    # For subclasses that keep accounts.

    def _returns(self, account: Account) -> None:  # noqa: B027
        """An account that was not competing is about to."""

    def _started(self, ticket: Ticket, cost: float) -> None: ...  # noqa: B027

    def _settled(self, ticket: Ticket, cost: float) -> None: ...  # noqa: B027

    def _refile(self, lowest: Account) -> None:
        """Bring the places of an account, and of those above it, up to date."""
        if not (self._root.waiting or lowest.filed):
            return
        for account, parent in lowest.upward():
            due: dict[Group, Entry] = {}
            for group, queue in () if account.paused else account.queues.items():
                due[group] = self.rank(account, queue[0]), account
            if due != account.filed:
                for group, entry in account.filed.items():
                    parent.unfile(group, entry)
                for group, entry in due.items():
                    parent.file(group, entry)
                account.filed = due

    def _visit(self, ticket: Ticket, now: float) -> Account:
        """The leaf of a ticket that may not be here."""
        leaf = self._root.leaf(ticket.shares)
        if not leaf.waiting and not leaf.running:
            self._idle.rest(leaf, now)
        return leaf

    def _enter(self, ticket: Ticket) -> Account:
        leaf = self._leaves[ticket] = self._root.leaf(ticket.shares)
        self._idle.wake(leaf)
        for account, _ in leaf.upward():
            if not account.waiting:
                self._returns(account)
        return leaf

    def _run(self, ticket: Ticket, cost: float, now: float) -> None:
        leaf = self._leaves[ticket]
        for account in leaf.path():
            account.running += 1
        self._started(ticket, cost)
        self._refile(leaf)

    def _take(self, ticket: Ticket) -> Account:
        leaf, group = self._leaves[ticket], ticket.group
        leaf.unfile(group, self._entries.pop(ticket))
        for account in leaf.path():
            account.waiting -= 1
            account.counts[group] -= 1
            account.backlog -= ticket.cost
            if not account.waiting:
                account.backlog, account.drift = 0.0, 1.0
        return leaf

    def _release(self, ticket: Ticket, now: float) -> None:
        leaf = self._leaves.pop(ticket)
        if not leaf.waiting and not leaf.running:
            self._idle.rest(leaf, now)
