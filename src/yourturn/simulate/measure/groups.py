"""The waits of one user, one tier or everyone."""

from collections.abc import Mapping
from typing import Any

from yourturn.simulate.measure.histogram import Exact, Histogram
from yourturn.simulate.measure.results import TierResult

LISTED_USERS = 1000


class Group:
    def __init__(self, waits: Histogram | Exact | None = None) -> None:
        self.count = 0
        self.waits = waits or Histogram()

    def add(self, wait_s: float | None) -> None:
        """None for one that was not served."""
        self.count += 1
        if wait_s is not None:
            self.waits.add(wait_s)

    def figures(self) -> dict[str, Any]:
        waits = self.waits
        return {
            "count": self.count,
            "completed": waits.count,
            "rejected": self.count - waits.count,
            "mean_wait_s": rounded(waits.mean()),
            "p50_wait_s": rounded(waits.percentile(0.5)),
            "p95_wait_s": rounded(waits.percentile(0.95)),
        }


def tier_results(tiers: Mapping[str, Group], order: list[str]) -> list[TierResult]:
    used = (tier for tier in dict.fromkeys([*order, *sorted(tiers)]) if tier in tiers)
    return [TierResult(tier=tier, **tiers[tier].figures()) for tier in used]


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
