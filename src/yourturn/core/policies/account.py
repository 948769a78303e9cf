"""The tree of accounts on which teams, users and end users take turns."""

from collections.abc import Iterator
from operator import attrgetter

from sortedcontainers import SortedKeyList

from yourturn.core.ticket import Ticket

_BY_RANK = attrgetter("rank")
_BY_ARRIVAL = attrgetter("seq")


class Account:
    """A team, a user or an end user. Counters are service divided by weight."""

    __slots__ = (
        "advanced", "backlog", "children", "drift", "floor", "name", "parent", "queue", "rank",
        "running", "settled", "tickets", "waiting", "weight",
    )  # fmt: skip

    def __init__(self, name: str, parent: "Account | None") -> None:
        self.name, self.parent = name, parent
        self.weight = 1.0
        self.settled = 0.0  # For work that has ended.
        self.advanced = 0.0  # For work that still runs.
        self.rank = (0.0, 0)  # Its counter and a tie-breaker, as filed in its parent's queue.
        self.waiting = self.running = 0
        self.backlog = 0.0  # The cost of what waits, as guessed on arrival.
        self.drift = 1.0  # How the latest guesses at dispatch compare with those on arrival.
        self.floor = 0.0  # How far service has come among its children. Never falls.
        self.children: dict[str, Account] = {}
        self.queue: SortedKeyList[Account, tuple[float, int]] = SortedKeyList(key=_BY_RANK)
        self.tickets: SortedKeyList[Ticket, int] = SortedKeyList(key=_BY_ARRIVAL)  # In leaves only.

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

    def front(self) -> Iterator[Ticket]:
        yield from self.tickets.islice(0, 1)
        for child in self.queue:
            yield from child.front()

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
