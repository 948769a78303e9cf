"""Who has what waiting and running, and the bounds on it."""

from collections import Counter
from dataclasses import dataclass

from yourturn.core.rules import Rules
from yourturn.core.stats import Idle
from yourturn.core.ticket import Ticket
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State
from yourturn.types.units import show_size

_SHARE_OF_FREE = 3  # So one user can fill three quarters of the bytes, and two can fill six sevenths.


@dataclass(slots=True)
class Tally:
    waiting: int = 0
    running: int = 0
    requests: int = 0
    tokens_in: int = 0
    tokens_out: int = 0


class Ledger:
    def __init__(self) -> None:
        self.waiting = self.running = 0
        self.held_bytes = 0  # Bodies that wait, and uploads in progress.
        self.users: dict[str, Tally] = {}
        self._user_bytes: Counter[str] = Counter()
        self._team_waiting: Counter[str | None] = Counter()
        self._idle: Idle[str] = Idle(keep_s=3600)

    def count(self, ticket: Ticket, sign: int) -> None:
        """Add a ticket to the totals for its present state (+1), or take it out of them (-1)."""
        tally = self.users.setdefault(ticket.user, Tally())
        self._idle.wake(ticket.user)
        if ticket.state is State.WAITING:
            self.waiting += sign
            self.add_bytes(ticket.user, sign * ticket.work.size_bytes)
            self._team_waiting[ticket.team] += sign
            tally.waiting += sign
        elif ticket.state is State.RUNNING:
            self.running += sign
            tally.running += sign

    def is_newcomer(self, ticket: Ticket) -> bool:
        return not self.users[ticket.user].running

    def add_bytes(self, user: str, size: int) -> None:
        self.held_bytes += size
        self._user_bytes[user] += size
        if not self._user_bytes[user]:
            del self._user_bytes[user]

    def close(self, ticket: Ticket, now: float) -> None:
        tally = self.users[ticket.user]
        tally.requests += 1
        if ticket.usage:
            tally.tokens_in += ticket.usage.tokens_in
            tally.tokens_out += ticket.usage.tokens_out
        if not tally.waiting and not tally.running:
            self._idle.rest(ticket.user, now)

    def excess(self, ticket: Ticket, rules: Rules) -> Reason | None:
        """The bound that is broken now that this ticket waits, if any."""
        if self.users[ticket.user].waiting > (most := rules.user(ticket.user).max_waiting):
            return Reason(Code.USER_LIMIT, f"You have {most} waiting, which is your limit (max_waiting).")
        team_most = rules.team(ticket.team).max_waiting if ticket.team else None
        if team_most is not None and self._team_waiting[ticket.team] > team_most:
            message = f"Team {ticket.team} has {team_most} waiting, which is its limit (max_waiting)."
            return Reason(Code.USER_LIMIT, message)
        if self.waiting > rules.max_waiting:
            message = f"The line is full, with {rules.max_waiting} waiting (requests.max_waiting)."
            return Reason(Code.LINE_FULL, message)
        return self.excess_bytes(ticket.user, ticket.work.size_bytes, rules)

    def excess_bytes(self, user: str, size: int, rules: Rules) -> Reason | None:
        """With a request of this size counted. Past their first, a user must leave room for others."""
        free, theirs = rules.max_waiting_bytes - self.held_bytes, self._user_bytes[user]
        if free < 0:
            most = show_size(rules.max_waiting_bytes)
            return Reason(Code.LINE_FULL, f"The line is full, at {most} (requests.max_waiting_bytes).")
        if theirs > size and theirs > _SHARE_OF_FREE * free:
            held = show_size(theirs - size)
            return Reason(
                Code.USER_LIMIT, f"You have {held} waiting, your share of requests.max_waiting_bytes."
            )
        return None

    def forget(self, now: float) -> None:
        for user in self._idle.expired(now):
            del self.users[user]
