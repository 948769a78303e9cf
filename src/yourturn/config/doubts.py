"""Settings that are valid, and probably not what was meant."""

import difflib
import sys

from yourturn.config.settings import Settings


def doubts(settings: Settings) -> list[str]:
    found = []
    for team in sorted({user.team for user in settings.users.values() if user.team} - set(settings.teams)):
        if nearest := difflib.get_close_matches(team, settings.teams, n=1):
            found.append(f"The team {team!r} is not under `teams`. Did you mean {nearest[0]!r}?")
    teams = {*settings.teams, *(user.team for user in settings.users.values())}
    for schedule in settings.schedules:
        for team in sorted(set(schedule.teams) - teams):
            found.append(f"The schedule {schedule.title!r} names the team {team!r}, which has no members.")
    for backend in settings.backends:
        if backend.priority_order and not backend.send_priority:
            found.append(f"{backend.name} has a priority_order, which does nothing without send_priority.")
    if settings.admin_group and sys.platform != "win32":
        import grp

        try:
            grp.getgrnam(settings.admin_group)
        except KeyError:
            found.append(f"The admin_group {settings.admin_group!r} is not a group on this machine.")
    return found
