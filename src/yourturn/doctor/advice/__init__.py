"""What to do about it: share cards, release them, or buy more. See docs/sharing-cards.md."""

from collections import defaultdict

from yourturn.doctor.advice import buying, holding, waiting
from yourturn.doctor.advice.pools import Fleet, Pool
from yourturn.doctor.advice.sharing import ways_to_share
from yourturn.doctor.advice.timeline import aligned
from yourturn.doctor.report import Advice, Cause, Workload
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.wording import full_name


def advise(snapshot: Snapshot, workloads: list[Workload]) -> list[Advice]:
    """Pools that have most to gain come first, and buying comes last."""
    fleet = Fleet(snapshot)
    shut_out: dict[Pool, list[Workload]] = defaultdict(list)
    for workload in workloads:
        if workload.cause is Cause.EXCLUSIVE_ALLOCATION:
            for pool in waiting.pools_of(fleet, workload):
                shut_out[pool].append(workload)
    # One that starves will fill its card once it is mended, and one short of memory has not shown its peak.
    troubled = {full_name(w) for w in workloads if w.cause in (Cause.INPUT_BOTTLENECK, Cause.VRAM_OCCUPIED)}
    by_pool = {pool: found for pool in fleet.pools if (found := _for(fleet, pool, shut_out[pool], troubled))}
    ranked = sorted(by_pool.values(), key=lambda found: -max(item.frees_cards or 0 for item in found))
    advice = [
        *waiting.restore_name(fleet, workloads),
        waiting.free_memory(workloads),
        *(item for found in ranked for item in found),
        buying.what_to_collect(fleet, workloads),
        *buying.more_cards(fleet, workloads, set(by_pool)),
    ]
    return [item for item in advice if item]


def _for(fleet: Fleet, pool: Pool, shut_out: list[Workload], troubled: set[str]) -> list[Advice]:
    loads = [
        load
        for load in pool.loads
        if load.movable and load.mean is not None and load.peak_mib is not None and load.name not in troubled
    ]
    if loads:
        for load, readings in zip(loads, aligned([load.card for load in loads]), strict=True):
            load.readings = readings
    found = ways_to_share(fleet, pool, loads)
    sharing = set(found[0].workloads) if found else set()
    lowering = holding.lower_reservations(pool, [load for load in loads if load.name not in sharing])
    room = None if found or lowering else waiting.make_room(fleet, pool, shut_out)
    if (release := holding.release(pool)) and sharing.intersection(release.workloads):
        release.instead_of = found[0].kind
    return [item for item in (*found, lowering, room, release) if item]
