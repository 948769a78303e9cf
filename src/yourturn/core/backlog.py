"""Durable requests that wait in the store, and when each joins the line.

There may be a million, so only the front of each queue is in the line. That is enough for fair order, which
compares callers' first tickets.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from yourturn.core.rules import Rules
from yourturn.core.ticket import Ticket
from yourturn.types.reasons import Code, Reason

_FIRST_FRONT, _LONGEST_FRONT = 8, 256  # Of one queue. It doubles whenever it has run dry.
# Most of these limits are per model and tier, so that a backlog which cannot move holds up no other.
_OF_A_USER_IN_A_LINE, _OF_A_LINE, _OF_A_USER, _OF_ALL = 1000, 10_000, 4000, 40_000
_SHARE_OF_FREE = 3  # So one user can fill three quarters of the backlog.
_RIVALS_COUNTED = 16


class QueueKey(NamedTuple):
    user: str
    end_user: str | None
    asked_tier: str | None
    api: str
    model: str | None
    batch: int | None = None

    @property
    def line(self) -> "_Line":
        return self.model, self.asked_tier


_Line = tuple[str | None, str | None]


@dataclass(slots=True, eq=False)
class Queue:
    """Requests that are alike, numbered by their turn."""

    key: QueueKey
    given: int = 0  # The last turn that was given out,
    written: int = 0  # that is in the store,
    read: int = 0  # and that was brought to the line.
    open: int = 0  # Those that are being written too.
    in_hand: int = 0
    front: dict[Ticket, None] = field(default_factory=dict)  # In hand, and yet to start.
    doublings: int = 0
    resting: Reason | None = None
    setbacks: int = 0  # Rests that an engine has caused since its last success.

    @property
    def depth(self) -> int:
        return min(_LONGEST_FRONT, _FIRST_FRONT << self.doublings)

    @property
    def stored(self) -> int:
        return self.open - self.in_hand


class Backlog:
    def __init__(self) -> None:
        self.queues: dict[QueueKey, Queue] = {}
        self.open = 0
        self._open: Counter[Hashable] = Counter()
        self._fronts: Counter[Hashable] = Counter()
        # Lines take turns, and so do the users of each, and their queues.
        self._hungry: dict[_Line, dict[str, dict[Queue, None]]] = {}

    def why_full(self, user: str, count: int, most: int) -> Reason | None:
        free, theirs = most - self.open - count, self._open[user]
        if free < 0:
            message = f"{self.open:,} durable requests wait, and {count:,} more would pass {most:,}"
            return Reason(Code.LINE_FULL, f"{message} (durable.max_waiting).")
        if theirs and theirs + count > _SHARE_OF_FREE * free:
            message = (
                f"You have {theirs:,} durable requests waiting, and {count:,} more would pass your share"
            )
            return Reason(Code.USER_LIMIT, f"{message} of durable.max_waiting.")
        return None

    def add(self, key: QueueKey, count: int = 1) -> Queue:
        queue = self.queues.get(key) or self.queues.setdefault(key, Queue(key))
        self._count(queue, count)
        return queue

    def remove(self, queue: Queue) -> None:
        """One of its requests has ended, or was never stored."""
        self._count(queue, -1)
        if not queue.open:
            del self.queues[queue.key]

    def brought(self, queue: Queue, ticket: Ticket) -> None:
        queue.in_hand += 1
        queue.front[ticket] = None
        self._count_front(queue, +1)

    def left_front(self, queue: Queue, ticket: Ticket) -> None:
        if ticket in queue.front:
            del queue.front[ticket]
            self._count_front(queue, -1)
            ran_dry = not queue.front and not ticket.ended and queue.read < queue.written
            queue.doublings += ran_dry and queue.depth < _LONGEST_FRONT
            self.stir(queue)

    def room(self, queue: Queue) -> int:
        left = min(queue.depth - len(queue.front), self._left(queue.key.line, queue.key.user))
        return 0 if queue.resting else max(0, left)

    def stir(self, queue: Queue) -> None:
        """Call it when a queue may have more to bring."""
        if queue.read < queue.written and len(queue.front) <= queue.depth // 2 and not queue.resting:
            self._hungry.setdefault(queue.key.line, {}).setdefault(queue.key.user, {})[queue] = None

    def hungry(self) -> Queue | None:
        """The next queue to bring from."""
        lines = (line for line in self._hungry if self._left(line, None) > 0)
        places = ((line, user) for line in lines for user in self._hungry[line] if self._left(line, user) > 0)
        if self._fronts[None] >= _OF_ALL or not (place := next(places, None)):
            return None
        line, user = place
        users = self._hungry.pop(line)
        queues = users.pop(user)
        del queues[queue := next(iter(queues))]
        if queues:
            users[user] = queues
        if users:
            self._hungry[line] = users
        return queue

    def rivals(self, queue: Queue, rules: Rules) -> "Rivals":
        """The other queues of its model that have more than their front. A crowd is sampled."""
        sample = list(islice(self.queues.values(), _RIVALS_COUNTED))
        return Rivals(list(_rivals(queue, sample, rules)), len(self.queues) / max(1, len(sample)))

    def _count(self, queue: Queue, count: int) -> None:
        queue.open += count
        self.open += count
        _add(self._open, queue.key.user, count)

    def _count_front(self, queue: Queue, count: int) -> None:
        user, line = queue.key.user, queue.key.line
        for scope in (None, line, user, (user, line)):
            _add(self._fronts, scope, count)

    def _left(self, line: _Line, user: str | None) -> int:
        fronts = self._fronts
        left = min(_OF_ALL - fronts[None], _OF_A_LINE - fronts[line])
        if user is None:
            return left
        return min(left, _OF_A_USER - fronts[user], _OF_A_USER_IN_A_LINE - fronts[user, line])


class _Rival(NamedTuple):
    stored: int
    pace: float | None  # Its turns for each of ours. None if all of it goes first.


class Rivals(NamedTuple):
    sample: list[_Rival]
    times: float

    def before(self, own: int) -> int:
        """How many of their stored requests start before the one that is this far behind our front."""
        counts = [
            stored if pace is None or stored < own * pace else own * pace for stored, pace in self.sample
        ]
        return round(self.times * sum(counts))


def _rivals(queue: Queue, others: list[Queue], rules: Rules) -> Iterator[_Rival]:
    def standing(key: QueueKey) -> tuple[int, float]:
        return rules.levels[rules.tier_for(key.user, key.asked_tier)], rules.user(key.user).weight

    level, weight = standing(queue.key)
    for other in others:
        if other is not queue and other.stored and other.key.model == queue.key.model:
            its_level, its_weight = standing(other.key)
            if its_level >= level:
                yield _Rival(other.stored, its_weight / weight if its_level == level else None)


def _add(counts: Counter[Hashable], name: Hashable, count: int) -> None:
    counts[name] += count
    if not counts[name]:
        del counts[name]
