"""Settings that hold only on some weekdays, hours or dates, by the clock of a named time zone."""

import difflib
import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from yourturn.config.backends import ReplicaSettings
from yourturn.config.section import Section, Words
from yourturn.config.sharing import ShareSettings, TeamSettings, TierSettings

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*-\s*(\d\d?)(?::([0-5]\d))?", re.ASCII)
_DAY_MINUTES = 24 * 60


class ScheduleSettings(Section):
    timezone: str
    name: str | None = None
    days: Words = []
    hours: str | None = None
    dates: str | None = None
    tiers: dict[str, TierSettings] = {}
    teams: dict[str, TeamSettings] = {}
    replicas: dict[str, ReplicaSettings] = {}
    users: dict[str, ShareSettings] = {}
    defaults: ShareSettings = msgspec.field(default_factory=ShareSettings)

    def __post_init__(self) -> None:
        if not (self.days or self.hours or self.dates):
            raise ValueError("a schedule needs days, hours or dates")
        _zone(self.timezone), _days(self.days), _hours(self.hours), _dates(self.dates)

    @property
    def title(self) -> str:
        return self.name or " ".join(
            filter(None, [",".join(self.days), self.hours, self.dates, self.timezone])
        )

    def holds_at(self, unix_time: float) -> bool:
        """Hours that run past midnight belong to the day on which they begin."""
        local = datetime.fromtimestamp(unix_time, _zone(self.timezone))
        minute, day = local.hour * 60 + local.minute, local.date()
        start, end = _hours(self.hours)
        if minute < start:
            minute, day = minute + _DAY_MINUTES, day - timedelta(days=1)
        first, last = _dates(self.dates)
        return minute < end and day.weekday() in _days(self.days) and first <= day <= last


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
        zones |= {zone.rpartition("/")[2].lower(): zone for zone in zones.values()}
        nearest = difflib.get_close_matches(name.lower(), zones, n=1)
        hint = f"did you mean {zones[nearest[0]]}?" if nearest else "write it like Europe/Berlin or UTC"
        raise ValueError(f"there is no timezone {name[:40]!r}; {hint}") from None


def _days(spans: list[str]) -> set[int]:
    days = set()
    for span in spans or ["mon-sun"]:
        first, _, last = span.partition("-")
        start, end = _day(first), _day(last or first)
        days |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    return days


def _day(text: str) -> int:
    word = text.strip().lower()
    for number, day in enumerate(_DAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise ValueError(f"{text[:40]!r} is not a day; write days like mon-fri or [sat, sun]")


def _hours(text: str | None) -> tuple[int, int]:
    """In minutes from the midnight before the start."""
    if match := _HOURS.fullmatch(text or "0-24"):
        start, end = (int(match[hour]) * 60 + int(match[hour + 1] or 0) for hour in (1, 3))
        if start != end and start < _DAY_MINUTES and end <= _DAY_MINUTES:
            return start, end if start < end else end + _DAY_MINUTES
    raise ValueError(f"hours is {text!r:.40}; write it like 09:00-18:00 or 22:00-06:00")


def _dates(text: str | None) -> tuple[date, date]:
    if text is None:
        return date.min, date.max
    try:
        days = [date.fromisoformat(part.strip()) for part in re.split(r"\.\.| to ", text, maxsplit=1)]
    except ValueError:
        raise ValueError(f"dates is {text[:40]!r}; write it like 2027-05-01..2027-05-31") from None
    if days[0] > days[-1]:
        raise ValueError(f"dates {text} end before they begin")
    return days[0], days[-1]
