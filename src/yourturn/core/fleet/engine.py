"""One managed engine: its replicas, what is known of its loading, and its failures."""

import math

from yourturn.core.backend import Backend
from yourturn.core.fleet.demand import Demand, Reading
from yourturn.core.fleet.replica import Replica
from yourturn.core.line import Line
from yourturn.core.rules import EngineRules, Rules
from yourturn.types.reasons import Code, Reason
from yourturn.types.units import show_duration

_LONGEST_BACKOFF_S = 600.0
_STABLE_S = 600.0  # A crash after this long is a first one.
_SECOND_THOUGHTS_S = 30.0
_STEP_DOWN_S = 60.0
_MOST_REGRETS = 3


class Engine:
    def __init__(self, rules: EngineRules) -> None:
        self.rules = rules
        self.slots: list[Backend] = []
        self.replicas: list[Replica] = []
        self.lines: list[Line] = []
        self.demand = Demand()
        self.load_s: float | None = None
        self.starved_since: float | None = None  # Requests wait, and nothing serves them or is about to.
        self.urgent = False  # Some of those are above the batch tier.
        self.fault: Reason | None = None  # Its latest failure, until a replica is ready again.
        self.latest_job: str | None = None
        self.failures = 0  # In a row.
        self.failures_ever = 0
        self.retry_at = -math.inf
        self._shrunk_at, self._may_regret, self._regrets = -math.inf, False, 0

    @property
    def _patience_s(self) -> float:
        return self.rules.idle_after_s * (1 << self._regrets)

    @property
    def staying(self) -> list[Replica]:
        return [replica for replica in self.replicas if not replica.leaving]

    @property
    def pending(self) -> list[Replica]:
        """Those that have no cards yet."""
        return [replica for replica in self.staying if replica.began_at is None]

    def free_slot(self) -> Backend | None:
        taken = {replica.backend for replica in self.replicas}
        return next((slot for slot in self.slots if slot not in taken and not slot.drained), None)

    def observe(self, rules: Rules, now: float) -> None:
        staying = self.staying
        ready = [replica.backend for replica in staying if replica.ready]
        worked = [replica.worked(now) for replica in self.replicas]
        unserved = any(line.waiting and not line.serving(now) for line in self.lines)
        backlogs = [_backlog(line) for line in self.lines]
        waiting = sum(count for count, _ in backlogs)
        seconds = [
            part * (line.backlog_s(now) or 0.0) for line, (_, part) in zip(self.lines, backlogs, strict=True)
        ]
        capacities = [capacity for backend in ready if (capacity := backend.window.capacity)]
        reading = Reading(
            in_use=unserved or any(worked),
            ready=len(ready),
            running=sum(_running(replica.backend, rules) for replica in self.replicas),
            waiting=0 if unserved and not ready else waiting,
            backlog_s=max(seconds, default=None),
            capacity=sum(capacities) / len(capacities) if capacities else None,
        )
        self.demand.observe(reading, self.rules, self.load_s, now)
        starved = unserved and len(self.pending) == len(staying)
        self.starved_since = (now if self.starved_since is None else self.starved_since) if starved else None
        self.urgent = waiting > 0

    def shrink(self, now: float) -> None:
        """While it has work, replicas go one at a time, to see how the rest bear it."""
        rules, demand = self.rules, self.demand
        idle = now - demand.used_at >= rules.idle_after_s
        if idle:
            self._regrets, self._shrunk_at = 0, -math.inf
        for replica in sorted(self.staying, key=lambda replica: replica.worth):
            begun, count = replica.began_at is not None, len(self.staying)
            span_s = self._patience_s if begun else min(rules.idle_after_s, _SECOND_THOUGHTS_S)
            if count <= min(rules.max, demand.most_within(span_s, now)):
                return
            if begun and not idle and count <= rules.max:
                if now - self._shrunk_at < min(rules.idle_after_s, _STEP_DOWN_S):
                    return
                self._regrets = max(0, self._regrets - self._may_regret)
                self._shrunk_at, self._may_regret = now, True
            why = f"It was not needed for {show_duration(span_s)}"
            why = why if count <= rules.max else f"It was over replicas.max, which is {rules.max}"
            replica.leave(Reason(Code.SCALED_DOWN, f"{why}."), may_stay=True)

    def grew(self, now: float) -> None:
        """To ask for a replica soon after giving one back is to flap, so the next is kept twice as long."""
        if self._may_regret and now - self._shrunk_at < 2 * self._patience_s:
            self._regrets = min(_MOST_REGRETS, self._regrets + 1)
        self._may_regret = False

    def renew(self) -> None:
        """After its settings have changed. Those that serve are replaced one at a time."""
        for replica in self.staying:
            if replica.revision != self.rules.revision:
                whole = all(other.ready and not other.leaving for other in self.replicas)
                if not replica.ready or (whole and len(self.replicas) >= self.demand.wanted):
                    replica.leave(Reason(Code.SCALED_DOWN, "Its engine's settings have changed."))

    def loaded(self, seconds: float) -> None:
        self.load_s = seconds if self.load_s is None else (self.load_s + seconds) / 2

    def failed(self, fault: Reason, served_s: float | None, now: float) -> None:
        """A first crash is put right at once. Anything else waits twice as long each time."""
        self.failures = 1 if served_s is not None and served_s >= _STABLE_S else self.failures + 1
        at_once = served_s is not None and self.failures == 1
        self.fault, self.failures_ever = fault, self.failures_ever + 1
        self.retry_at = now + (0.0 if at_once else min(_LONGEST_BACKOFF_S, 2.0 ** min(self.failures, 10)))

    def forgive(self) -> None:
        self.fault, self.failures, self.retry_at = None, 0, -math.inf


def _backlog(line: Line) -> tuple[int, float]:
    """How many that count are waiting, and their part of the line. None is held by its own limits."""
    count = 0
    for policy in line.policies.values():
        if groups := [group for group in policy.groups if _counts(group.tier, line.rules)]:
            count += policy.everything(groups).tickets
    return count, count and count / len(line.waiting)


def _running(backend: Backend, rules: Rules) -> int:
    return len({ticket.bundle or ticket for ticket in backend.tickets if _counts(ticket.tier, rules)})


def _counts(tier: str, rules: Rules) -> bool:
    return not rules.tier(tier).spare
