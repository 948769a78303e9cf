"""The rules in force at each moment of a run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from yourturn.config.settings import Settings
from yourturn.core.rules import Rules
from yourturn.core.ticket import Ticket, Work
from yourturn.core.tiers import find_tier, tiers_of
from yourturn.simulate.call import Call

_ANY_WORK = Work()


class Ask(NamedTuple):
    """As much of a job as decides its tier."""

    at: float
    user: str
    tier: str | None


class Timetable:
    """Schedules are read once a virtual minute, by the trace's own clock however fast it is played."""

    def __init__(self, settings: Settings, starts_at: float, speed: float = 1.0) -> None:
        self.settings, self.starts_at, self._speed = settings, starts_at, speed
        self._by_schedules: dict[tuple[str, ...], Rules] = {}
        self._in_minute = lru_cache(maxsize=4096)(self._look_up)

    def __reduce__(self) -> tuple[type, tuple[Settings, float, float]]:
        """For another process. The cache cannot be pickled."""
        return Timetable, (self.settings, self.starts_at, self._speed)

    def rules(self, now: float) -> Rules:
        """The same object for as long as the same schedules hold."""
        return self._in_minute(now // 60 if self.settings.schedules else 0.0)

    def changes(self, until: float) -> Iterator[tuple[float, Rules]]:
        in_force = self.rules(0)
        for now in range(60, int(until) if self.settings.schedules else 0, 60):
            if (rules := self.rules(now)) is not in_force:
                in_force = rules
                yield now, rules

    def follower(self, adapt: Callable[[Rules], Rules]) -> Callable[[float], Rules | None]:
        """A function that gives the rules at a time, or None if they are as at its last call."""
        in_force = self.rules(0)

        def new_rules(now: float) -> Rules | None:
            nonlocal in_force
            before, in_force = in_force, self.rules(now)
            return None if in_force is before else adapt(in_force)

        return new_rules

    def asked_tier(self, call: Call | Ask) -> str | None:
        """As the settings spell it. None if they have no such tier."""
        with suppress(ValueError):
            return call.tier and find_tier(call.tier, self.rules(call.at))
        return None

    def given_tier(self, call: Call | Ask) -> str:
        """Worked out apart from any run, so that `direct` has the same requests in each tier."""
        ticket = Ticket("", call.user, _ANY_WORK, asked_tier=self.asked_tier(call))
        return tiers_of(ticket, self.rules(call.at))[0]

    def notes(self) -> Iterator[str]:
        if self.settings.schedules:
            start = datetime.fromtimestamp(self.starts_at, UTC)
            yield f"For the schedules, the trace begins on {start:%A %Y-%m-%d at %H:%M} UTC (--start)."

    def notes_on_tiers(self, calls: Iterable[Call | Ask], subject: str) -> Iterator[str]:
        capped: Counter[str] = Counter()
        unknown, example = 0, None
        for call in calls:
            if not (asked := self.asked_tier(call)):
                unknown, example = unknown + bool(call.tier), example or call.tier
            elif asked != self.given_tier(call):
                capped[asked] += 1
        for tier, count in capped.items():
            advice = "Raise max_tier in a --config file to allow it."
            yield f"{subject} that asked for {tier} and were held to a lower tier: {count:,}. {advice}"
        if unknown:
            lacking = f"{subject} for a tier that the settings lack, such as {example!r}: {unknown:,}"
            yield f"{lacking}. They got their user's own tier."

    def _look_up(self, minute: float) -> Rules:
        at = self.starts_at + 60 * minute * self._speed
        active = tuple(self.settings.active_schedules(at))
        if active not in self._by_schedules:
            self._by_schedules[active] = self.settings.rules(at)
        return self._by_schedules[active]
