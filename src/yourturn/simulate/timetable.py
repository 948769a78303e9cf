"""The rules in force at each moment of a run."""

from contextlib import suppress
from functools import lru_cache

from yourturn.config.settings import Settings
from yourturn.core.rules import Rules
from yourturn.core.ticket import Ticket, Work
from yourturn.core.tiers import find_tier, tiers_of
from yourturn.simulate.call import Call

_ANY_WORK = Work()


class Timetable:
    """Schedules are read once a virtual minute, by the trace's own clock however fast it is played."""

    def __init__(self, settings: Settings, starts_at: float, speed: float = 1.0) -> None:
        self.settings, self.starts_at, self._speed = settings, starts_at, speed
        self._by_schedules: dict[tuple[str, ...], Rules] = {}
        self._in_minute = lru_cache(maxsize=4096)(self._look_up)

    def rules(self, now: float) -> Rules:
        """The same object for as long as the same schedules hold."""
        return self._in_minute(now // 60 if self.settings.schedules else 0.0)

    def asked_tier(self, call: Call) -> str | None:
        """As the settings spell it. None if they have no such tier."""
        with suppress(ValueError):
            return call.tier and find_tier(call.tier, self.rules(call.at))
        return None

    def given_tier(self, call: Call) -> str:
        """Worked out apart from any run, so that `direct` has the same requests in each tier."""
        ticket = Ticket("", call.user, _ANY_WORK, asked_tier=self.asked_tier(call))
        return tiers_of(ticket, self.rules(call.at))[0]

    def _look_up(self, minute: float) -> Rules:
        at = self.starts_at + 60 * minute * self._speed
        active = tuple(self.settings.active_schedules(at))
        if active not in self._by_schedules:
            self._by_schedules[active] = self.settings.rules(at)
        return self._by_schedules[active]
