"""Managed engines as the API shows them."""

from yourturn.core.fleet.engine import Engine
from yourturn.core.fleet.fleet import Fleet
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.types.reasons import Code
from yourturn.types.status import EngineStatus
from yourturn.types.units import show_duration

_STARVING_S = 3600.0
_JOBS_LOOKED_AT = 20


def engine_statuses(fleet: Fleet, *, admin: bool) -> list[EngineStatus]:
    return [_status(engine, admin) for engine in fleet.engines.values() if engine.slots or engine.replicas]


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


def _status(engine: Engine, admin: bool) -> EngineStatus:
    """Others get only the first sentence of its trouble, since the rest may name its job or its program."""
    rules, staying = engine.rules, engine.staying
    ready = sum(replica.ready for replica in staying)
    notice = engine.slots[0].notice if engine.slots and not ready else None
    barred = not rules.max or all(slot.drained for slot in engine.slots)
    said = engine.fault or (notice.reason if notice and (staying or barred) else None)
    first, stop, _ = said.message.partition(". ") if said else ("", "", "")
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
        job=engine.latest_job if admin else None,
        detail=(said.message if admin else first + stop.strip()) if said else None,
    )
