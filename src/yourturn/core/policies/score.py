"""Most points first, across tiers: a weighted sum that the operator sets and `why` shows."""

import math

from yourturn.core.policies.keyed import Keyed
from yourturn.core.ticket import Ticket

_USUAL_SIZE = 1000  # Tokens. It earns no points and loses none.


class Score(Keyed):
    strict = False

    def terms(self, ticket: Ticket, now: float) -> dict[str, float]:
        terms = self._terms(ticket, self._context.size(ticket), self._use(ticket), now - ticket.arrived_at)
        return {name: round(points, 1) + 0.0 for name, points in terms.items()}

    def key(self, ticket: Ticket) -> float:
        return -sum(self._terms(ticket, ticket.size, 0.0, -ticket.arrived_at).values())

    def fresh_key(self, ticket: Ticket) -> float:
        size = self._context.size(ticket)
        return -sum(self._terms(ticket, size, self._use(ticket), -ticket.arrived_at).values())

    def _started(self, ticket: Ticket, cost: float) -> None:
        self._context.use.add(ticket.user, cost / math.prod(share.weight for share in ticket.shares))

    def _use(self, ticket: Ticket) -> float:
        return round(self._context.use.of(ticket.user), 3)

    def _terms(self, ticket: Ticket, size: float, use: float, age_s: float) -> dict[str, float]:
        rules, weights = self._context.rules, self._context.rules.score
        points = rules.tier(ticket.standing).points
        urgency = rules.patience_s / (rules.patience_s + ticket.allowed_s) if ticket.has_deadline else 0.0
        return {
            "tier": weights.tier * rules.levels.get(ticket.standing, 0) if points is None else points,
            "kind": weights.kinds.get(ticket.kind, 0.0),
            "size": -weights.size * math.log2(size / _USUAL_SIZE),
            "age": weights.age * age_s / 60,
            "deadline": weights.deadline * urgency,
            "use": -weights.use * use,
        }
