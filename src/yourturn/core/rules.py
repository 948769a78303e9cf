"""What the operator has decided, in the form the core reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Share(NamedTuple):
    """One step on the path from a line down to a caller: a team, a user or an end user."""

    name: str
    weight: float


@dataclass(frozen=True, slots=True)
class UserRules:
    team: str | None = None
    weight: float = 1.0
    max_waiting: int = 5000


@dataclass(frozen=True, slots=True)
class TeamRules:
    weight: float = 1.0
    max_waiting: int | None = None


@dataclass(frozen=True, slots=True)
class WindowRules:
    concurrency: int | None = None
    max_token_gap_s: float | None = None
    max_kv_usage: float | None = None


@dataclass(frozen=True, slots=True)
class Rules:
    policy: str = "fair"
    max_waiting: int = 20_000
    max_waiting_bytes: int = 1 << 30
    max_wait_s: float = 600.0
    backends: Mapping[str, WindowRules] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    users: Mapping[str, UserRules] = field(default_factory=dict)
    teams: Mapping[str, TeamRules] = field(default_factory=dict)
    defaults: UserRules = UserRules()

    def user(self, name: str) -> UserRules:
        return self.users.get(name, self.defaults)

    def team(self, name: str) -> TeamRules:
        return self.teams.get(name) or TeamRules()

    def shares(self, user: str, end_user: str | None) -> tuple[Share, ...]:
        """The path to a caller. A user with no team stands beside the teams, as a team of one."""
        rules = self.user(user)
        path = (Share(f"user:{user}", rules.weight), Share(end_user or "", 1.0))
        if rules.team is None:
            return path
        return (Share(f"team:{rules.team}", self.team(rules.team).weight), *path)
