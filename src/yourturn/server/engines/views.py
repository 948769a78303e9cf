"""Managed engines as the API shows them."""

from yourturn.core.fleet.engine import Engine
from yourturn.core.fleet.fleet import Fleet
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.types.reasons import Code
from yourturn.types.status import EngineStatus
from yourturn.types.units import show_duration

_STARVING_S = 3600.0
_JOBS_LOOKED_AT = 20


def engine_statuses(fleet: Fleet) -> list[EngineStatus]:
    return [_status(engine) for engine in fleet.engines.values() if engine.slots or engine.replicas]


def starving(fleet: Fleet, jobs: JobScheduler, now: float) -> list[str]:
    if any(engine.replicas for engine in fleet.engines.values()):
        for job in jobs.front(0)[:_JOBS_LOOKED_AT]:
            waited_s = now - (job.waiting_since or job.arrived_at)
            if (
                not job.engine
                and waited_s >= _STARVING_S
                and jobs.outlook(job, now)[1].code == Code.INFERENCE
            ):
                return [
                    f"A job has waited for {show_duration(waited_s)} for cards that inference holds. "
                    "To give training more, lower an engine's replicas.min or replicas.max."
                ]
    return []


def _status(engine: Engine) -> EngineStatus:
    rules, staying = engine.rules, engine.staying
    ready = sum(replica.ready for replica in staying)
    notice = engine.slots[0].notice if engine.slots and not ready else None
    said = engine.fault or (notice.reason if notice and (staying or not rules.max) else None)
    return EngineStatus(
        name=rules.name,
        models=list(rules.models),
        ready=ready,
        loading=sum(replica.loading for replica in staying),
        waiting=len(engine.pending),
        leaving=len(engine.replicas) - len(staying),
        wanted=engine.demand.wanted,
        min=rules.min,
        max=rules.max,
        load_s=None if engine.load_s is None else round(engine.load_s, 1),
        job=engine.latest_job,
        detail=said.message if said else None,
    )
