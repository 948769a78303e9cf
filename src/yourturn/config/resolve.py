"""From what was set for tiers, teams, users and schedules, to what holds for each."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec.structs import asdict, replace

from yourturn.config.section import Section
from yourturn.config.sharing import ShareSettings, TeamSettings, TierSettings, UserSettings, parse_boosts
from yourturn.core.rules import TIERS, Limits, TierRules, UserRules

S = TypeVar("S", bound=Section)

_USUAL = UserRules()


class Layer(Protocol):
    """The settings file's top level, or a schedule."""

    @property
    def tiers(self) -> Mapping[str, TierSettings]: ...
    @property
    def teams(self) -> Mapping[str, TeamSettings]: ...
    @property
    def users(self) -> Mapping[str, ShareSettings]: ...
    @property
    def defaults(self) -> ShareSettings: ...


class Sharing:
    """Layers laid over one another, the last on top. The first names the tiers."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        named = layers[0].tiers
        self._tiers = {name: TierSettings() for name in (TIERS if set(named) <= set(TIERS) else named)}
        self._teams: dict[str, TeamSettings] = {}
        self._users: dict[str, UserSettings] = {}
        self._defaults = ShareSettings()
        for layer in layers:
            self._check(layer)
            self._defaults = _over(self._defaults, layer.defaults)
            for name, tier in layer.tiers.items():
                self._tiers[name] = _over(self._tiers[name], tier)
            for name, team in layer.teams.items():
                self._teams[name] = _over(self._teams.get(name, TeamSettings()), team)
            for name, user in layer.users.items():
                self._users[name] = _over(self._users.get(name, UserSettings()), user)
        if self._defaults.tier is None and _USUAL.tier not in self._tiers:
            raise ValueError(f"no tier is called {_USUAL.tier}, so set defaults.tier to one of your tiers")

    def tiers(self) -> dict[str, TierRules]:
        return {
            name: TierRules(
                reserve=tier.reserve or 0.0,
                max_wait_s=tier.max_wait,
                promote_after_s=tier.promote_after,
                spare=TIERS.get(name, TierRules()).spare if tier.spare is None else tier.spare,
                max_token_gap_s=tier.max_token_gap,
                points=tier.points,
                preemptible=bool(tier.preemptible),
            )
            for name, tier in self._tiers.items()
        }

    def teams(self) -> dict[str, Limits]:
        return {name: Limits(**_limits(team)) for name, team in self._teams.items()}

    def users(self) -> dict[str, UserRules]:
        return {name: self.user(user) for name, user in self._users.items()}

    def user(self, own: UserSettings) -> UserRules:
        """A team's tiers pass to its members. Its amounts do not: they are for the team as a whole."""
        chain = [own, self._teams.get(own.team or "", ShareSettings()), self._defaults]
        tier = next((given.tier for given in chain if given.tier), _USUAL.tier)
        order = list(self._tiers)
        # A `tier` raises a `max_tier` that was set further away, and gives way to one set nearer.
        allowed: list[str | None] = [_USUAL.max_tier]
        for given in reversed(chain):
            allowed = [given.max_tier] if given.max_tier else [*allowed, given.tier]
        max_tier = next(name for name in order if name in allowed)
        tier = max(tier, max_tier, key=order.index)
        limits = _limits(self._defaults) | _limits(own)
        return UserRules(team=own.team, tier=tier, max_tier=max_tier, **limits)

    def _check(self, layer: Layer) -> None:
        order = list(self._tiers)
        for name in layer.tiers:
            self.require_tier(name, "tiers")
        shares: dict[str, ShareSettings] = {f"teams.{name}": team for name, team in layer.teams.items()}
        shares |= {f"users.{name}": user for name, user in layer.users.items()}
        for where, given in (shares | {"defaults": layer.defaults}).items():
            self.require_tier(given.tier, f"{where}.tier")
            self.require_tier(given.max_tier, f"{where}.max_tier")
            if given.tier and given.max_tier and order.index(given.tier) < order.index(given.max_tier):
                raise ValueError(f"{where}: tier {given.tier} is above max_tier {given.max_tier}")

    def require_tier(self, name: str | None, where: str) -> None:
        if name is not None and name not in self._tiers:
            nearest = difflib.get_close_matches(name.lower(), self._tiers, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Tiers: {', '.join(self._tiers)}."
            raise ValueError(f"{where}: there is no tier {name!r}. {hint}")


def _given(section: Section) -> dict[str, Any]:
    return {name: value for name, value in asdict(section).items() if value is not None}


def _over(under: S, above: Section) -> S:
    return replace(under, **_given(above))


def _limits(share: ShareSettings) -> dict[str, Any]:
    limits = {
        name: value for name, value in _given(share).items() if name not in ("tier", "max_tier", "team")
    }
    if "max_gpus" in limits:
        limits["max_milli_gpus"] = round(1000 * limits.pop("max_gpus"))
    return limits | ({"boosts": parse_boosts(share.boosts)} if share.boosts else {})
