"""Cards' utilization at the same instants, so that their busy periods can be compared."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from yourturn.doctor.cards import Card

MOST_INSTANTS = 240

_Times = tuple[float | None, ...]


def aligned(cards: Sequence[Card]) -> list[bytes]:
    """One reading, from 0 to 100, for each card and instant. Every card must have at least one.

    A long history is thinned and not averaged, since averages hide two peaks that coincide. Where a card has
    no reading, it counts as being at its busiest.
    """
    clocks = [tuple([sample.at for sample in card.samples]) for card in cards]
    distinct = dict.fromkeys(clocks)
    timed = any(None not in times for times in distinct)
    known = {times: _known(times, timed) for times in distinct}
    first = min(times[0] for times in known.values() if times)
    last = max(times[-1] for times in known.values() if times)
    count = min(MOST_INSTANTS, max(map(len, known.values())))
    instants = [first + (last - first) * i / max(1, count - 1) for i in range(count)]
    picks = {times: _nearest(own, instants) for times, own in known.items()}
    return [_readings(card, picks[times]) for card, times in zip(cards, clocks, strict=True)]


def _known(times: _Times, timed: bool) -> list[float]:
    """Samples with no time can be compared only with others of their kind, by their order."""
    if None not in times:
        return [at for at in times if at is not None]
    return [] if timed else list(map(float, range(1 - len(times), 1)))


def _nearest(times: list[float], instants: list[float]) -> list[int]:
    """For each instant the index of its sample, or -1 where none is within the usual gap between two."""
    if len(times) < 2:
        return [-1] * len(instants)
    gap = (times[-1] - times[0]) / (len(times) - 1)
    picks = []
    for instant in instants:
        i = bisect_left(times, instant, 1, len(times) - 1)
        i -= instant - times[i - 1] < times[i] - instant
        picks.append(i if abs(times[i] - instant) <= gap else -1)
    return picks


def _readings(card: Card, picks: list[int]) -> bytes:
    values: list[Any] = [sample.utilization for sample in card.samples] + [None]
    try:
        return bytes(map(int, map(values.__getitem__, picks)))
    except (TypeError, ValueError, OverflowError):  # Some are missing, or are no percentage.
        sound = [int(value) if value is not None and 0 <= value <= 100 else None for value in values]
        busiest = max((value for value in sound if value is not None), default=100)
        return bytes(busiest if (value := sound[i]) is None else value for i in picks)
