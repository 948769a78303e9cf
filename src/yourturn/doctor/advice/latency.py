"""What taking turns on a card costs its workloads. docs/sharing-cards.md has the method and its limits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_FULLEST = 0.95  # Beyond this a queue has no steady length.


@dataclass(frozen=True, order=True)
class Cost:
    """How many times as long a request takes as it does alone, and the part of them that meet a neighbour."""

    p95: float
    p99: float
    overlap: float


def worst_cost(group: Sequence[bytes]) -> Cost | None:
    """That of the workload that suffers most, or None if none of them was ever busy."""
    moments = Counter(zip(*group, strict=True))
    costs = [_cost(moments, i) for i, readings in enumerate(group) if any(readings)]
    return max(costs, default=None)


def _cost(moments: Counter[tuple[int, ...]], who: int) -> Cost:
    work: dict[float, float] = {}  # By how much it is slowed.
    alone = 0.0
    for readings, count in moments.items():
        if not (own := readings[who] / 100):
            continue
        busy = _stretched([reading / 100 for reading in readings])
        queueing = _queueing(busy.pop(who)) / _queueing(own)
        chances = _how_many(busy)
        alone += chances[0] * own * count
        for neighbours, chance in enumerate(chances):
            slowdown = round((1 + neighbours) * queueing, 1)
            work[slowdown] = work.get(slowdown, 0.0) + chance * own * count
    return Cost(_percentile(work, 0.95), _percentile(work, 0.99), 1 - alone / sum(work.values()))


def _stretched(alone: list[float]) -> list[float]:
    """Slowed work stays on the card for longer. This solves busy = alone * (1 + the others' busy)."""
    spare = 1 - sum(part / (1 + part) for part in alone)
    return [min(1.0, part / (1 + part) / max(spare, 1e-9)) for part in alone]


def _queueing(busy: float) -> float:
    """A request's time in all over its time at work, in an M/D/1 queue."""
    busy = min(busy, _FULLEST)
    return 1 + busy / (2 * (1 - busy))


def _how_many(busy: list[float]) -> list[float]:
    """The chances that none, one, two and so on are busy at once."""
    chances = [1.0]
    for part in filter(None, busy):
        chances = [a * (1 - part) + b * part for a, b in zip([*chances, 0.0], [0.0, *chances], strict=True)]
    return chances


def _percentile(work: dict[float, float], share: float) -> float:
    left = share * sum(work.values())
    for slowdown in sorted(work):
        if (left := left - work[slowdown]) <= 0:
            return slowdown
    return max(work)
