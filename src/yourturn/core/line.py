"""The tickets of one model: their order, their costs and their forecasts."""

import math
from collections.abc import Collection

from yourturn.core.backend import Backend
from yourturn.core.costs import OUTPUT_WEIGHT, Costs, weigh
from yourturn.core.forecast import Calibration, time_to_clear
from yourturn.core.pace import Pace
from yourturn.core.policies import POLICIES, Ahead, Context, Keyed, Overtaker, Policy
from yourturn.core.routing import Route
from yourturn.core.rules import Rules
from yourturn.core.ticket import Group, Ticket
from yourturn.types.tickets import Forecast, State, Usage

_CHARGE_STEP = 32  # Output tokens charged at a time, once a stream outruns what was expected.
_PROMISE_GAP_S = 20e-6  # Per ticket ahead: a long line samples its arrivals, to bound the work.


class Line:
    def __init__(self, route: Route, rules: Rules) -> None:
        self.route = route
        self.calibration = Calibration()
        self.waiting: set[Ticket] = set()
        self.running = 0
        self.policies: dict[str, Policy] = {}  # By tier.
        self._costs = Costs()
        self._context = Context(rules, self._costs.size)
        self._running_cost = 0.0
        self._pace = Pace()
        self._next_promise_at = 0.0

    @property
    def rules(self) -> Rules:
        return self._context.rules

    def serving(self, now: float) -> list[Backend]:
        return [backend for backend in self.route.backends if backend.in_service(now)]

    def configure(self, rules: Rules) -> None:
        before, self._context.rules = self.rules, rules
        if _ordering(rules) != _ordering(before):
            self.policies = {}
            for ticket in sorted(self.waiting, key=lambda ticket: ticket.seq):
                self._policy(ticket).add(ticket)

    def tiers(self) -> list[str]:
        """In the order that they are served."""
        if POLICIES[self.rules.policy].strict:
            return list(self.rules.tiers)
        heads = {
            tier: policy.place(head)
            for tier, policy in self.policies.items()
            if isinstance(policy, Keyed) and (head := policy.peek(policy.groups))
        }
        return sorted(heads, key=heads.__getitem__)

    def add(self, ticket: Ticket) -> None:
        ticket.model = self.route.model
        ticket.prompt_tokens = self._costs.prompt_tokens(ticket.work)
        ticket.cost, ticket.size = self._costs.expected(ticket), self._costs.size(ticket)
        ticket.lane = self._lane(ticket)
        self.waiting.add(ticket)
        self._policy(ticket).add(ticket)

    def arrived(self, ticket: Ticket, now: float) -> None:
        self._policy(ticket).arrived(ticket, now)

    def remove(self, ticket: Ticket, now: float) -> None:
        self.waiting.remove(ticket)
        self._policy(ticket).remove(ticket, now)
        if not self.waiting:
            self._pace.interrupted()

    def changed_lane(self, ticket: Ticket) -> bool:
        """Whether what has been learned since it came puts it in another lane."""
        return ticket.lane != self._lane(ticket)

    def expected_tokens(self, ticket: Ticket) -> int:
        output = (ticket.cost - ticket.prompt_tokens) / OUTPUT_WEIGHT
        return round(ticket.prompt_tokens + output) if ticket.work.text_bytes else 0

    def expected_s(self, ticket: Ticket) -> float:
        """How long it may well run. 0 until something has finished."""
        speed = self._costs.speed
        return OUTPUT_WEIGHT * self._costs.size(ticket, wary=True) / speed if speed else 0.0

    def start(self, ticket: Ticket, now: float) -> None:
        ticket.prompt_tokens = self._costs.prompt_tokens(ticket.work)
        cost = self._costs.expected(ticket)
        self.waiting.remove(ticket)
        self._policy(ticket).start(ticket, cost, now)
        ticket.cost = cost
        self.running += 1
        self._running_cost += cost
        self._pace.started(now, more_wait=bool(self.waiting))
        if ticket.promise:
            self.calibration.score(ticket.promise, now - ticket.arrived_at)
            ticket.promise = None

    def streamed(self, ticket: Ticket) -> None:
        if weigh(ticket.prompt_tokens, ticket.tokens_out) > ticket.cost:
            cost = weigh(ticket.prompt_tokens, ticket.tokens_out + _CHARGE_STEP)
            self._running_cost += cost - ticket.cost
            ticket.cost = cost
            self._policy(ticket).charge(ticket, cost)

    def stop(self, ticket: Ticket, usage: Usage | None, now: float) -> None:
        """Correct the charge of a ticket that has just left the running state."""
        self.running -= 1
        self._running_cost = self._running_cost - ticket.cost if self.running else 0.0
        if ticket.state is State.WAITING:  # The engine never began it.
            self._policy(ticket).settle(ticket, 0.0, now)
            return
        unserved = ticket.state is State.FAILED and not ticket.tokens_out
        if usage is None and ticket.work.text_bytes and not unserved:
            usage = Usage(ticket.prompt_tokens, ticket.tokens_out, estimated=True)
        ticket.usage = usage
        ticket.cost = self._costs.actual(ticket, usage, now)
        self._pace.ended(ticket.cost, len(self.serving(now)) or 1, now, more_wait=bool(self.waiting))
        if ticket.state is State.DONE:
            self._costs.learn(ticket, now)
        self._policy(ticket).settle(ticket, ticket.cost, now)

    def ahead(self, ticket: Ticket, now: float) -> Ahead:
        """Tickets that a full lane holds back are not ahead of those in other lanes."""
        own, levels = self._policy(ticket), self.rules.levels
        groups = self._open_groups(ticket, now)
        ahead = own.ahead(ticket, groups)
        for tier, policy in self.policies.items():
            higher = levels.get(tier, -1) > levels[ticket.standing]
            if not own.strict and isinstance(own, Keyed) and isinstance(policy, Keyed) and policy is not own:
                more = policy.before(own.place(ticket), groups)
            else:
                more = policy.everything(groups) if higher else Ahead()
            ahead = Ahead(
                ahead.tickets + more.tickets,
                ahead.own,
                ahead.cost + more.cost,
                ahead.higher + higher * more.tickets,
            )
        return ahead

    def forecast(self, ticket: Ticket, ahead: Ahead, now: float) -> Forecast:
        """The work ahead over the rate of service, plus the time until the next slot comes free."""
        rate = self._rate(now)
        if rate is None:
            return self.calibration.forecast(ahead.tickets + 1, None)
        next_slot_s = self._pace.next_start_s(self._running_cost / self.running / rate, now)
        policy, level = self._policy(ticket), self.rules.levels[ticket.standing]
        overtakers = policy.overtakers(ticket, ahead, now) + [
            Overtaker(other.inflow(now), math.inf)
            for tier, other in self.policies.items()
            if self.rules.levels.get(tier, -1) > level
        ]
        wait_s = time_to_clear(ahead.cost + next_slot_s * rate, rate, overtakers)
        for _, limits in self.rules.limits(ticket.user):
            if limits.max_running and ahead.own:
                wait_s = max(
                    wait_s, (ahead.own + 1) * ticket.cost / (self._costs.speed or rate) / limits.max_running
                )
        return self.calibration.forecast(ahead.tickets + 1, wait_s)

    def least_wait_s(self, ticket: Ticket, now: float) -> float:
        """A wait that the ticket is very unlikely to beat. 0 where that is not worth working out."""
        capacities = [backend.window.capacity or 0 for backend in self.serving(now)]
        if not all(capacities) or (self.backlog_s(now) or 0.0) <= ticket.allowed_s:
            return 0.0  # While a window is still opening, the present rate says little.
        best_rate = (self._costs.speed or math.inf) * max(self.running, sum(capacities))
        return self.calibration.at_least(self.ahead(ticket, now).cost / best_rate)

    def promise(self, ticket: Ticket, now: float) -> None:
        """Note a new ticket's forecast, to learn from how it comes out."""
        if now >= self._next_promise_at and self._rate(now):
            ahead = self.ahead(ticket, now)
            ticket.promise = self.forecast(ticket, ahead, now)
            self._next_promise_at = now + min(ahead.tickets - ahead.own, 500) * _PROMISE_GAP_S

    def backlog_s(self, now: float) -> float | None:
        """How long everything that now waits would take to start."""
        rate = self._rate(now)
        return None if rate is None else len(self.waiting) * self._running_cost / self.running / rate

    def sweep(self, now: float) -> None:
        if not (self.running and self.serving(now)):
            self._pace.interrupted()
        self._context.use.fade(now)
        self._costs.forget(now)
        for policy in self.policies.values():
            policy.sweep(now)

    def _policy(self, ticket: Ticket) -> Policy:
        if ticket.standing not in self.policies:
            self.policies[ticket.standing] = POLICIES[self.rules.policy](self._context)
        return self.policies[ticket.standing]

    def _lane(self, ticket: Ticket) -> str | None:
        return self.rules.lane(self._costs.size(ticket, wary=True)) if self.rules.lanes else None

    def _open_groups(self, ticket: Ticket, now: float) -> Collection[Group]:
        groups = {group for policy in self.policies.values() for group in policy.groups} | {ticket.group}
        if not self.rules.lanes:
            return groups
        partitions = [backend.partition for backend in self.serving(now)]
        return {
            group
            for group in groups
            if group.lane == ticket.lane or not all(p.lane_full(group.lane, self.rules) for p in partitions)
        }

    def _rate(self, now: float) -> float | None:
        speed, replicas = self._costs.speed, len(self.serving(now))
        if not (speed and self.running and replicas):
            return None
        service_s = self._running_cost / self.running / speed
        return self._pace.rate(replicas, speed * self.running, service_s)


def _ordering(rules: Rules) -> object:
    """The rules that a waiting ticket's key was worked out from."""
    points = [(name, tier.points) for name, tier in rules.tiers.items()], rules.score
    return rules.policy, rules.patience_s, points if rules.policy == "score" else None
