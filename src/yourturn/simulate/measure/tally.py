"""Adds up one run's calls as they end."""

from collections import Counter, defaultdict
from typing import Any

from yourturn.core.costs import weigh
from yourturn.simulate.call import Call
from yourturn.simulate.measure.census import Census
from yourturn.simulate.measure.histogram import Histogram
from yourturn.simulate.measure.results import Curves, ReplicaResult, Result, TierResult, UserResult, Waits
from yourturn.simulate.measure.timeline import Timeline

LISTED_USERS = 1000
CHARTED_USERS = 7
_WAITING, _TOKENS, _SERVICE = range(3)


class _Group:
    def __init__(self) -> None:
        self.count = 0
        self.waits = Histogram()

    def figures(self) -> dict[str, Any]:
        waits = self.waits
        return {
            "count": self.count,
            "completed": waits.count,
            "rejected": self.count - waits.count,
            "mean_wait_s": _rounded(waits.mean()),
            "p50_wait_s": _rounded(waits.percentile(0.5)),
            "p95_wait_s": _rounded(waits.percentile(0.95)),
        }


class Tally:
    def __init__(self, census: Census, replicas: int) -> None:
        self._census = census
        self._light_users = census.light()
        self._all, self._light = _Group(), _Group()
        self._users = {user: _Group() for user in census.busiest(LISTED_USERS)}
        self._tiers: defaultdict[str, _Group] = defaultdict(_Group)
        self._causes: Counter[str] = Counter()
        self._replicas = [ReplicaResult() for _ in range(replicas)]
        self._columns = {user: _SERVICE + i for i, user in enumerate(list(self._users)[:CHARTED_USERS])}
        self._rest = _SERVICE + len(self._columns)
        self._timeline = Timeline(self._rest + 1, census.last_at)
        self._tokens_in = self._cached = self._forecasts = self._held = 0
        self._end = census.last_at

    def add(self, call: Call, tier: str) -> None:
        light = self._light if call.user in self._light_users else None
        for group in (self._all, self._tiers[tier], self._users.get(call.user), light):
            if group:
                group.count += 1
                if call.first_token_at and not call.reason:
                    group.waits.add(call.first_token_at - call.at)
        self._score_forecast(call)
        waited_until = call.first_token_at or call.refused_at or call.at
        self._timeline.spread(_WAITING, call.at, waited_until, waited_until - call.at)
        if call.reason:
            self._causes[str(call.reason)] += 1
        elif call.first_token_at and call.ended_at and call.replica is not None:
            self._count_service(call, self._replicas[call.replica], call.first_token_at, call.ended_at)

    def result(self, policy: str, tier_order: list[str]) -> Result:
        tokens = [replica.tokens for replica in self._replicas]
        tiers = [tier for tier in dict.fromkeys([*tier_order, *sorted(self._tiers)]) if tier in self._tiers]
        duration_s = self._end - self._census.first_at
        cached = self._census.has_blocks and self._tokens_in
        return Result(
            policy=policy,
            **self._all.figures(),
            causes=dict(self._causes.most_common()),
            tokens_per_s=round(sum(tokens) / duration_s, 2) if duration_s else 0.0,
            duration_s=round(duration_s, 3),
            eta_coverage=_rounded(self._held / self._forecasts if self._forecasts else None),
            forecasts=self._forecasts,
            cache_hit_rate=_rounded(self._cached / self._tokens_in if cached else None),
            busiest_replica=_rounded(max(tokens) * len(tokens) / sum(tokens) if any(tokens) else None),
            light=Waits(**self._light.figures()),
            tiers=[TierResult(tier=tier, **self._tiers[tier].figures()) for tier in tiers],
            replicas=self._replicas,
            users=[
                UserResult(user=user, light=self._census.is_light(group.count), **group.figures())
                for user, group in self._users.items()
            ],
        )

    def curves(self) -> Curves:
        timeline = self._timeline
        service = [timeline.rates(column) for column in range(_SERVICE, self._rest + 1)]
        return Curves(timeline.times(), timeline.rates(_WAITING), timeline.rates(_TOKENS), service)

    def _score_forecast(self, call: Call) -> None:
        """One that was refused counts only if its forecast had already failed by then."""
        if call.forecast is None or call.forecast.eta_max_s is None:
            return
        held = (call.dispatched_at or call.refused_at or call.at) - call.at <= call.forecast.eta_max_s
        if not (held and call.reason):
            self._forecasts += 1
            self._held += held

    def _count_service(self, call: Call, replica: ReplicaResult, first_at: float, last_at: float) -> None:
        replica.requests += 1
        replica.tokens += call.tokens_in + call.tokens_out
        self._tokens_in += call.tokens_in
        self._cached += call.cached_tokens
        self._end = max(self._end, last_at)
        spread, column = self._timeline.spread, self._columns.get(call.user, self._rest)
        spread(_TOKENS, first_at, first_at, call.tokens_in)
        spread(_TOKENS, first_at, last_at, call.tokens_out)
        spread(column, first_at, first_at, weigh(call.tokens_in, 0))
        spread(column, first_at, last_at, weigh(0, call.tokens_out))


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
