"""Which loads could share a card: their memory fits, and they are seldom busy at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from yourturn.doctor.activity import IDLE_PERCENT
from yourturn.doctor.advice.pools import Load

CROWDED_PERCENT = 80
MOST_CLASHES = 0.05  # Of the instants.
_SIZES = (2, 3, 4, 6, 8)
_TRIES = 16  # For each place on a card, which keeps the search linear.

Group = list[Load]


def freed(groups: Sequence[Group]) -> int:
    return sum(len(group) - 1 for group in groups)


def best_groups(loads: Sequence[Load], room_mib: int) -> list[Group]:
    """Groups of two or more, at the number of replicas that frees most cards, and no more than that takes."""
    if len(loads) < 2:
        return []
    lanes = _Lanes(len(loads[0].readings))
    smallest_first = sorted(loads, key=lambda load: load.need_mib)
    courses = {
        load: lanes.course(load.readings) for load in sorted(loads, key=lambda load: -(load.mean or 0))
    }
    best: list[Group] = []
    for size in _SIZES:
        fitting = _any_fit_together(smallest_first, size, room_mib)
        if len(fitting) * (size - 1) // size > freed(best):
            groups = _first_fit({load: c for load, c in courses.items() if load in fitting}, size, lanes)
            best = max(best, groups, key=freed)
    return best


def _any_fit_together(smallest_first: list[Load], size: int, room_mib: int) -> set[Load]:
    """The device plugin chooses the card, so any `size` of the loads must fit, and not just a chosen few."""
    together = 0
    for i, load in enumerate(smallest_first):
        together += load.need_mib - (smallest_first[i - size].need_mib if i >= size else 0)
        if together > room_mib:
            return set(smallest_first[:i])
    return set(smallest_first)


@dataclass(slots=True)
class _Course:
    demand: int
    busy: int
    clashes: int = 0


class _Lanes:
    """Readings side by side in one integer, 16 bits each, so that one addition sums every instant."""

    def __init__(self, count: int) -> None:
        self._count = count
        ones = int.from_bytes(b"\0\1" * count)
        self._tops = ones << 15
        self._idle, self._crowded = (ones * (0x7FFF - limit) for limit in (IDLE_PERCENT, CROWDED_PERCENT))

    def course(self, readings: bytes) -> _Course:
        wide = bytearray(2 * self._count)
        wide[1::2] = readings
        demand = int.from_bytes(wide)
        return _Course(demand, (demand + self._idle) & self._tops)

    def joined(self, one: _Course, other: _Course) -> _Course | None:
        """None if they clash too often: both at work, and together more than a card does in comfort."""
        demand = one.demand + other.demand
        clashes = one.clashes | (one.busy & other.busy & (demand + self._crowded))
        if clashes.bit_count() > MOST_CLASHES * self._count:
            return None
        return _Course(demand, (demand + self._idle) & self._tops, clashes)


def _first_fit(courses: dict[Load, _Course], size: int, lanes: _Lanes) -> list[Group]:
    """Each card starts with the busiest load that is left, and takes the next ones that go with it."""
    left, groups = list(courses), []
    left.reverse()
    while left:
        group = [left.pop()]
        course = courses[group[0]]
        while len(group) < size:
            for i in _to_try(len(left)):
                if joined := lanes.joined(course, courses[left[i]]):
                    group.append(left.pop(i))
                    course = joined
                    break
            else:
                break
        groups.append(group)
    return [group for group in groups if len(group) > 1]


def _to_try(count: int) -> list[int]:
    """From the busiest to the quietest, spread over them all where there are many."""
    return [*range(count - 1, 0, -max(1, count // _TRIES)), 0] if count else []
