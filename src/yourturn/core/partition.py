"""Dividing a backend's capacity: what is reserved for tiers, and how much each lane may take."""

import math
from collections import Counter

from yourturn.core.rules import Rules
from yourturn.core.ticket import Group, Ticket
from yourturn.core.window import Window
from yourturn.types.reasons import Code


class Partition:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._tiers: Counter[str] = Counter()
        self._lanes: Counter[str | None] = Counter()

    def count(self, ticket: Ticket, sign: int) -> None:
        self._tiers[ticket.tier] += sign
        self._lanes[ticket.lane] += sign

    @property
    def capacity(self) -> int:
        return self._window.capacity or self._window.size

    def reserved(self, tier: str, rules: Rules) -> int:
        """Never the last slot, or the other tiers could not run at all."""
        return min(self.capacity - 1, math.ceil(rules.tier(tier).reserve * self.capacity - 1e-9))

    def owed(self, tier: str, rules: Rules) -> int:
        """How much of its reserve a tier is not using."""
        return max(0, self.reserved(tier, rules) - self._tiers[tier])

    def surplus(self, tier: str, rules: Rules) -> int:
        return self._tiers[tier] - self.reserved(tier, rules)

    def in_lane(self, name: str | None) -> int:
        return self._lanes[name]

    def lane_full(self, name: str | None, rules: Rules) -> bool:
        lane, capacity = rules.lanes.get(name or ""), self._window.capacity
        if lane is None or lane.share >= 1 or capacity is None:
            return False
        return self._lanes[name] >= max(1, int(lane.share * capacity + 1e-9))

    def bars(self, group: Group, rules: Rules) -> Code | None:
        """Why a ticket of this group may not start here, even if the engine has room."""
        if (capacity := self._window.capacity) is None:
            return None
        if self.lane_full(group.lane, rules):
            return Code.LANE_FULL
        level = rules.levels[group.tier]
        owed = [self.owed(tier, rules) for tier in rules.reserves if rules.levels[tier] > level]
        # Even with nothing owed: one that queued inside the engine would take a reserved slot as it freed.
        if owed and self._window.in_flight + min(sum(owed), capacity - 1) >= capacity:
            return Code.RESERVED
        return None
