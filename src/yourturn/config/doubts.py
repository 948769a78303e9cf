"""Settings that are valid, and probably not what was meant."""

import difflib
import sys

from yourturn.config.settings import Settings


def doubts(settings: Settings) -> list[str]:
    found = []
    for team in sorted({user.team for user in settings.users.values() if user.team} - set(settings.teams)):
        if nearest := difflib.get_close_matches(team, settings.teams, n=1):
            found.append(f"The team {team!r} is not under `teams`. Did you mean {nearest[0]!r}?")
    if settings.admin_group and sys.platform != "win32":
        import grp

        try:
            grp.getgrnam(settings.admin_group)
        except KeyError:
            found.append(f"The admin_group {settings.admin_group!r} is not a group on this machine.")
    return found
