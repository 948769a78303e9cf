"""Adds up one run's calls as they end."""

from collections import Counter, defaultdict

from yourturn.core.costs import weigh
from yourturn.simulate.call import Call
from yourturn.simulate.measure.census import Census
from yourturn.simulate.measure.chart import Chart
from yourturn.simulate.measure.groups import LISTED_USERS, Group, rounded, tier_results
from yourturn.simulate.measure.results import ReplicaResult, Result, UserResult, Waits


class Tally:
    def __init__(self, census: Census, replicas: int) -> None:
        self._census = census
        self._light_users = census.light()
        self._all, self._light = Group(), Group()
        self._users = {user: Group() for user in census.busiest(LISTED_USERS)}
        self._tiers: defaultdict[str, Group] = defaultdict(Group)
        self._causes: Counter[str] = Counter()
        self._replicas = [ReplicaResult() for _ in range(replicas)]
        self.chart = Chart(list(self._users), census.last_at)
        self._tokens_in = self._cached = self._forecasts = self._held = 0
        self._end = census.last_at

    def add(self, call: Call, tier: str) -> None:
        light = self._light if call.user in self._light_users else None
        wait_s = call.first_token_at - call.at if call.first_token_at and not call.reason else None
        for group in (self._all, self._tiers[tier], self._users.get(call.user), light):
            if group:
                group.add(wait_s)
        self._score_forecast(call)
        self.chart.waited(call.at, call.first_token_at or call.refused_at or call.at)
        if call.reason:
            self._causes[str(call.reason)] += 1
        elif call.first_token_at and call.ended_at and call.replica is not None:
            self._count_service(call, self._replicas[call.replica], call.first_token_at, call.ended_at)

    def result(self, policy: str, tier_order: list[str]) -> Result:
        tokens = [replica.tokens for replica in self._replicas]
        duration_s = self._end - self._census.first_at
        cached = self._census.has_blocks and self._tokens_in
        return Result(
            policy=policy,
            **self._all.figures(),
            causes=dict(self._causes.most_common()),
            tokens_per_s=round(sum(tokens) / duration_s, 2) if duration_s else 0.0,
            duration_s=round(duration_s, 3),
            eta_coverage=rounded(self._held / self._forecasts if self._forecasts else None),
            forecasts=self._forecasts,
            cache_hit_rate=rounded(self._cached / self._tokens_in if cached else None),
            busiest_replica=rounded(max(tokens) * len(tokens) / sum(tokens) if any(tokens) else None),
            light=Waits(**self._light.figures()),
            tiers=tier_results(self._tiers, tier_order),
            replicas=self._replicas,
            users=[
                UserResult(user=user, light=self._census.is_light(group.count), **group.figures())
                for user, group in self._users.items()
            ],
        )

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
        self.chart.served(call.user, first_at, first_at, call.tokens_in, weigh(call.tokens_in, 0))
        self.chart.served(call.user, first_at, last_at, call.tokens_out, weigh(0, call.tokens_out))
