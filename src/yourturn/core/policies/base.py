"""What a line asks of its policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from yourturn.core.ticket import Ticket


class Ahead(NamedTuple):
    """The waiting work that goes before a ticket, if nothing else arrives."""

    tickets: int
    own: int  # How many of them are the same caller's.
    cost: float


class Policy(ABC):
    """Orders waiting tickets. A ticket's `cost` and `shares` stay as they are while it waits here."""

    @abstractmethod
    def add(self, ticket: Ticket) -> None: ...

    @abstractmethod
    def remove(self, ticket: Ticket, now: float) -> None:
        """Take out a ticket that leaves without running."""

    @abstractmethod
    def peek(self) -> Ticket:
        """The ticket whose turn it is. At least one must be waiting."""

    @abstractmethod
    def front(self) -> Iterator[Ticket]:
        """The tickets that could be next without passing their own caller's, best first."""

    @abstractmethod
    def ahead(self, ticket: Ticket) -> Ahead: ...

    def start(self, ticket: Ticket, cost: float, now: float) -> None:
        """Take out a ticket that now runs, at this expected cost."""
        self.remove(ticket, now)

    def charge(self, ticket: Ticket, cost: float) -> None:  # noqa: B027
        """A running ticket has outgrown its expected cost."""

    def settle(self, ticket: Ticket, cost: float, now: float) -> None:  # noqa: B027
        """A ticket has stopped running. It may have started under a policy that this one replaced."""

    def forget(self, now: float) -> None:  # noqa: B027
        """Drop what is kept for callers who have long been idle."""
