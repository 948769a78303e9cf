"""Who holds each card, what the doctor makes of it, and the timeline of jobs."""

from aiohttp import web
from msgspec.structs import replace

from yourturn.jobs.submission import Member
from yourturn.server.api import reading
from yourturn.server.api.context import Api
from yourturn.server.auth import Principal
from yourturn.server.pulse.cards import SAMPLE_S
from yourturn.server.pulse.timeline import Life
from yourturn.types.jobs import GpuStatus
from yourturn.types.pulse import CardReport, Gpus, Holder, JobTimeline

_JOBS_SHOWN = 60
_WAITING_SHOWN = 15
_FRONT = 200


async def gpus(api: Api, request: web.Request, who: Principal) -> Gpus:
    """Each card with its holders, samples and findings, and jobs' lives in a `span` of an hour or a day."""
    name, pulse = reading.span(request), api.pulse

    async def look() -> tuple[float, list[CardReport], list[Life]]:
        front = (job for job in api.jobs.scheduler.front(_FRONT) if isinstance(job, Member))
        return (
            pulse.now(),
            [_report(api, card) for card in api.jobs.cards.status(lambda _: True)],
            [Life.of(job) for job in front if job.id not in pulse.timeline.lives],
        )

    looked_at, reports, waiting = await pulse.shared.get("cards", look)

    async def make() -> Gpus:
        now = pulse.now()
        start = pulse.spans[name].start(now)
        return Gpus(
            at=now,
            start=start,
            sample_s=SAMPLE_S,
            cards=[_with_holders(api, report, who) for report in reports],
            timeline=_timeline(api, waiting, start, who),
            warnings=api.jobs.warnings(),
        )

    return await pulse.shared.get(("gpus", name, who.viewpoint), make, looked_at)


def _report(api: Api, card: GpuStatus) -> CardReport:
    log = api.pulse.cards[card.id]
    return CardReport(
        card=card,
        holders=[],
        findings=log.findings(card),
        utilization=[None if each.utilization is None else round(each.utilization) for each in log.samples],
        memory_used_mib=[each.memory_used_mib for each in log.samples],
    )


def _with_holders(api: Api, report: CardReport, who: Principal) -> CardReport:
    jobs = api.jobs.scheduler.pool.holders(report.card.id)
    holders = [_holder(job, who) for job in jobs if isinstance(job, Member)]
    card = replace(
        report.card,
        jobs=[holder.id for holder in holders if holder.id],
        users=sorted({holder.user for holder in holders if holder.user}),
    )
    return replace(report, card=card, holders=holders)


def _holder(job: Member, who: Principal) -> Holder:
    owns = who.owns_job(job.submission.owner)
    return Holder(
        id=job.id if owns else None,
        name=job.name if owns else None,
        user=job.user if owns or who.sees_user(job.user) else None,
        tier=job.tier,
        since=job.started_at or job.arrived_at,
        engine=job.engine.name if job.engine else None,
        booked_mib=job.needs.vram_mib or None,
    )


def _timeline(api: Api, waiting: list[Life], start: float, who: Principal) -> list[JobTimeline]:
    """The next in line, then the others that are open, and then those that ended last."""

    def may_see(life: Life) -> bool:
        return who.open_mode or who.owns_job(life.owner)

    lives, is_open = api.pulse.timeline.lives, api.jobs.scheduler.open
    front = [life for life in waiting if life.id in is_open and life.id not in lives and may_see(life)]
    known = [life for life in reversed(lives.values()) if (life.ended_at or start) >= start and may_see(life)]
    known.sort(key=lambda life: (life.ended_at is not None, life.state != "running"))
    shown = sorted([*front[:_WAITING_SHOWN], *known][:_JOBS_SHOWN], key=lambda life: life.stretches[0].start)
    return [
        JobTimeline(
            id=life.id if who.owns_job(life.owner) else None,
            name=life.name if who.owns_job(life.owner) else None,
            user=life.owner.user,
            tier=life.tier,
            gpus=life.gpus,
            state=life.state,
            stretches=list(life.stretches),
        )
        for life in shown
    ]
