"""Traffic over the last hour or day, and how good the forecasts were."""

from collections.abc import Iterable
from statistics import median

from aiohttp import web

from yourturn.server.api import reading
from yourturn.server.api.context import Api
from yourturn.server.api.status import status
from yourturn.server.auth import Principal
from yourturn.types.pulse import Accuracy, Outcome, Overview, Score

_SCORED = 200
_WORTH_SCORING_S = 0.5


async def overview(api: Api, request: web.Request, who: Principal) -> Overview:
    """Totals, waits, throughput and refusals, with series for a `span` of an hour or a day, and backends."""
    name, pulse = reading.span(request), api.pulse

    async def make() -> Overview:
        present, now, span = await status(api, request, who), pulse.tick(), pulse.spans[name]
        return Overview(
            at=now,
            waiting=present.waiting,
            running=present.running,
            jobs_waiting=present.jobs.waiting,
            jobs_running=present.jobs.running,
            recent=pulse.spans["hour"].traffic(now, pulse.since, last=2),
            total=span.traffic(now, pulse.since),
            series=span.series(now, pulse.since),
            tiers=present.tiers,
            backends=present.backends,
            engines=present.engines,
            warnings=present.warnings,
        )

    return await pulse.shared.get(("overview", name, who.admin, who.open_mode), make)


async def accuracy(api: Api, request: web.Request, who: Principal) -> Accuracy:
    """How the latest forecasts came out, for requests and for jobs. It names nobody."""

    async def make() -> Accuracy:
        lines, jobs = api.gateway.scheduler.lines.values(), api.jobs.scheduler.outcomes()
        requests = (outcome for line in lines for outcome in line.calibration.outcomes)
        return Accuracy(at=api.pulse.now(), requests=score(requests), jobs=score(jobs))

    return await api.pulse.shared.get("accuracy", make)


def score(outcomes: Iterable[Outcome]) -> Score:
    worthy = (each for each in outcomes if each.eta_s >= _WORTH_SCORING_S)
    found = sorted(worthy, key=lambda each: each.at)[-_SCORED:]
    if not (count := len(found)):
        return Score()
    errors = sorted(abs(each.waited_s - each.eta_s) for each in found)
    return Score(
        count=count,
        coverage=sum(each.held for each in found) / count,
        within_2x=sum(0.5 <= each.waited_s / each.eta_s <= 2 for each in found) / count,
        error_p50_s=round(median(errors), 3),
        error_p90_s=round(errors[(9 * count - 1) // 10], 3),
        bias_s=round(median(each.waited_s - each.eta_s for each in found), 3),
        outcomes=[
            Outcome(*(round(value, 3) for value in (each.at, each.eta_s, each.eta_max_s, each.waited_s)))
            for each in found
        ],
    )
