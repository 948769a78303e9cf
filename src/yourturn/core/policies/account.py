"""The tree of accounts on which teams, users and end users take turns."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import NamedTuple

from sortedcontainers import SortedKeyList

from yourturn.core.stats import Flow
from yourturn.core.ticket import Group, Ticket

Rank = tuple[float, int]  # Lowest first. The second part breaks ties, and no two rivals share it.
MOST_SAMPLED = 256  # Accounts that a forecast looks at, so that it stays quick in any crowd.
_LAST: Rank = (math.inf, 0)
_BY_RANK = itemgetter(0)
_INFLOW_S = 120.0


class Entry(NamedTuple):
    rank: Rank
    item: "Account | Ticket"


class Account:
    """A team, a user or an end user. Counters are service divided by weight.

    Each group of tickets has its own queue, of tickets in a leaf and of children elsewhere. So finding
    the first ticket of the groups that may start never walks past those that may not.
    """

    __slots__ = (
        "advanced", "backlog", "children", "counts", "drift", "filed", "floor", "inflow", "name", "parent",
        "paused", "queues", "rank", "running", "settled", "waiting", "weight",
    )  # fmt: skip

    def __init__(self, name: str, parent: "Account | None") -> None:
        self.name, self.parent = name, parent
        self.weight = 1.0
        self.children: dict[str, Account] = {}
        self.queues: dict[Group, SortedKeyList[Entry, Rank]] = {}  # None is empty.
        self.filed: dict[Group, Entry] = {}  # Its own entries in its parent's queues.
        self.paused = False
        self.waiting = self.running = 0
        self.counts: Counter[Group] = Counter()  # Of what waits.
        self.backlog = 0.0  # The cost of what waits, as guessed on arrival.
        self.drift = 1.0  # How the latest guesses at dispatch compare with those on arrival.
        self.inflow = Flow(_INFLOW_S)  # Of cost.

        self.settled = 0.0  # For work that has ended.
        self.advanced = 0.0  # For work that still runs.
        self.floor = 0.0  # How far service has come among its children. Never falls.
        self.rank: Rank = (0.0, 0)

    @property
    def counter(self) -> float:
        return self.settled + self.advanced

    @property
    def mean_cost(self) -> float:
        return max(1e-3, self.drift * self.backlog / self.waiting)

    def child(self, name: str) -> "Account":
        if name not in self.children:
            self.children[name] = Account(name, self)
        return self.children[name]

    def file(self, group: Group, entry: Entry) -> None:
        if group not in self.queues:
            self.queues[group] = SortedKeyList(key=_BY_RANK)
        self.queues[group].add(entry)

    def unfile(self, group: Group, entry: Entry) -> None:
        self.queues[group].remove(entry)
        if not self.queues[group]:
            del self.queues[group]

    def first(self, groups: Collection[Group]) -> Ticket | None:
        heads = [queue[0] for group, queue in self.queues.items() if group in groups]
        item = min(heads).item if heads else None
        return item.first(groups) if isinstance(item, Account) else item

    def rivals(self, groups: Collection[Group]) -> Iterator["Account"]:
        """The children that have tickets of these groups waiting, and are not paused, best first."""
        seen = set()
        for _, item in heapq.merge(*(queue for group, queue in self.queues.items() if group in groups)):
            if not isinstance(item, Account):
                return
            if item not in seen:
                seen.add(item)
                yield item

    def leaves(self, groups: Collection[Group]) -> Iterator["Account"]:
        for child in self.rivals(groups):
            yield from child.leaves(groups) if child.children else [child]

    def sample(
        self, groups: Collection[Group], before: Rank = _LAST, most: int = MOST_SAMPLED
    ) -> Collection[tuple["Account", float]]:
        """The rivals ranked before this, each with how many it stands for: one, unless they are very many."""
        heads = [
            (queue, queue.bisect_key_left(before)) for group, queue in self.queues.items() if group in groups
        ]
        step = math.ceil(sum(count for _, count in heads) / most) or 1
        picked: dict[Account, float] = {}
        for queue, count in heads:
            entries = queue[:count:step]
            picked |= {item: count / len(entries) for _, item in entries if isinstance(item, Account)}
        return picked.items()

    def sample_leaves(
        self, groups: Collection[Group], before: Rank = _LAST, most: int = MOST_SAMPLED
    ) -> Iterator[tuple["Account", float]]:
        picked = self.sample(groups, before, most)
        for child, times in picked:
            if child.children:
                below = child.sample_leaves(groups, before, max(4, most // len(picked)))
                yield from ((leaf, times * each) for leaf, each in below)
            else:
                yield child, times

    def count(self, groups: Collection[Group]) -> int:
        return sum(count for group, count in self.counts.items() if group in groups)

    def count_before(self, rank: Rank, groups: Collection[Group]) -> int:
        """In a leaf."""
        return sum(queue.bisect_key_left(rank) for group, queue in self.queues.items() if group in groups)

    def path(self) -> Iterator["Account"]:
        """This account and each one above it, to the root."""
        account: Account | None = self
        while account:
            yield account
            account = account.parent

    def upward(self) -> Iterator[tuple["Account", "Account"]]:
        """This account and each one above it, paired with its parent."""
        account = self
        while account.parent is not None:
            yield account, account.parent
            account = account.parent

    def prune(self) -> None:
        """Leave the tree, along with any ancestors that this leaves empty."""
        for account, parent in self.upward():
            if account.children:
                return
            del parent.children[account.name]
