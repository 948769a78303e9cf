"""More models than cards: which replicas give way to an engine that can get no card otherwise."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from yourturn.core.fleet.engine import Engine
from yourturn.core.fleet.replica import Replica
from yourturn.core.jobs.job import Job
from yourturn.core.jobs.pool import Pool
from yourturn.core.jobs.preemption import Eviction
from yourturn.types.tickets import State

_LEAST_QUIET_S = 1.0


class Swap(NamedTuple):
    heir: Engine
    victims: list[Replica]
    at: float  # When the last of them has had its turn. Infinite while one is still loading.


class _Offer(NamedTuple):
    at: float
    replica: Replica
    job: Job


def next_swap(engines: Collection[Engine], pool: Pool, now: float) -> Swap | None:
    """For the engine that has been without a replica for longest, or else one with a backlog."""
    hungry = [engine for engine in engines if engine.starved_since is not None or engine.demand.pressed]
    hungry.sort(key=lambda engine: (not _may_insist(engine), engine.starved_since or now))
    for engine in hungry if len(engines) > 1 else ():
        jobs = (replica.job for replica in engine.pending)
        job = next((job for job in jobs if job and job.state is State.WAITING), None)
        swap = job and _swap_for(engine, job, engines, pool, now)
        if swap and (swap.at <= now or _may_insist(engine)):
            return swap
    return None


def _may_insist(engine: Engine) -> bool:
    return engine.starved_since is not None and engine.urgent


def _swap_for(heir: Engine, job: Job, engines: Collection[Engine], pool: Pool, now: float) -> Swap | None:
    eviction = Eviction(pool, now)
    board, gone = eviction.at_most(job.tier).copy(), eviction.gone_for(job.tier)
    for engine in engines:
        for replica in engine.replicas:
            if replica.leaving and replica.job in pool.running and replica.job not in gone:
                board.release(replica.job, pool.running[replica.job])
    if board.fit(job, pool.usable):
        return None
    offers = [offer for engine in engines if engine is not heir for offer in _offers(engine, heir, pool)]
    offers.sort(key=lambda offer: (max(now, offer.at), offer.replica.worth))
    taken: list[_Offer] = []
    for offer in offers:
        if offer.job not in gone and not board.fit(job, pool.usable):
            board.release(offer.job, pool.running[offer.job])
            taken.append(offer)
    if not board.fit(job, pool.usable):
        return None
    for offer in taken[::-1]:  # Some were on another card than the one that came free.
        board.book(offer.job, pool.running[offer.job])
        if board.fit(job, pool.usable):
            taken.remove(offer)
        else:
            board.release(offer.job, pool.running[offer.job])
    return Swap(heir, [offer.replica for offer in taken], max(offer.at for offer in taken))


def _offers(engine: Engine, heir: Engine, pool: Pool) -> Iterator[_Offer]:
    """A replica goes once it has been idle for as long as it takes to load, or has had its turn.

    `replicas.min` never goes. A busy one goes only for an engine of its tier or above that has no replica.
    """
    rules, levels = engine.rules, pool.board.rules.levels
    begun = sorted((r for r in engine.staying if r.began_at is not None), key=lambda replica: replica.worth)
    insists = _may_insist(heir) and levels[heir.rules.tier] >= levels.get(rules.tier, -1)
    quiet_s = min(rules.swap_after_s, max(_LEAST_QUIET_S, engine.load_s or 0.0))
    for replica in begun[: max(0, len(begun) - rules.min)]:
        if not replica.job or replica.job not in pool.running:
            continue
        at = math.inf
        if replica.ready_at is not None:
            if not replica.backend.tickets:
                at = replica.used_at + (quiet_s if _may_insist(heir) else rules.swap_after_s)
            if insists:
                at = min(at, max(replica.ready_at, heir.starved_since or 0.0) + rules.swap_after_s)
        if insists or at < math.inf:
            yield _Offer(at, replica, replica.job)
