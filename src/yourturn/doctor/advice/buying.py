"""More cards, once nothing else would help; and what to collect where the evidence cannot tell."""

import math
from collections import Counter, defaultdict
from itertools import islice
from statistics import fmean

from yourturn.doctor import activity
from yourturn.doctor.advice import words
from yourturn.doctor.advice.hardware import mig_profiles
from yourturn.doctor.advice.pools import Fleet, Pool
from yourturn.doctor.advice.waiting import pools_of
from yourturn.doctor.cards import Sample
from yourturn.doctor.kube.gpus import mig_profile
from yourturn.doctor.report import Advice, Cause, Workload
from yourturn.types.units import counted, show_duration

_BUSY_PERCENT = 50
_SHORTAGES = (Cause.AT_CAPACITY, Cause.EXCLUSIVE_ALLOCATION)


def more_cards(fleet: Fleet, workloads: list[Workload], improvable: set[Pool]) -> list[Advice]:
    """`improvable` are the pools for which there is other advice."""
    starved = {words.name_of(w) for w in workloads if w.cause is Cause.INPUT_BOTTLENECK}
    proven = {pool for pool in fleet.pools if pool not in improvable and _fully_used(fleet, pool, starved)}
    waiting: dict[Pool, list[Workload]] = defaultdict(list)
    for workload in workloads:
        if workload.cause is Cause.AT_CAPACITY and workload.gpus:
            pools = pools_of(fleet, workload)
            seen = all(fleet.pools_on(holder.node) for holder in workload.holders)
            if pools and seen and proven.issuperset(pools):
                waiting[pools[0]].append(workload)
    return [_buy(fleet, pool, short) for pool, short in waiting.items()]


def _fully_used(fleet: Fleet, pool: Pool, starved: set[str]) -> bool:
    """Every card is sound and was watched, and those in use work hard and are not starved of input."""
    measured = Counter(card.node for card in pool.cards)
    models = {gpus.model for node in measured if (gpus := fleet.nodes.get(node or ""))}
    alike = {node: gpus for node, gpus in fleet.nodes.items() if gpus.model in models}
    if any(not fleet.pools_on(node) or 0 < measured[node] < (g.cards or 0) for node, g in alike.items()):
        return False
    if fleet.faulty & {*measured, *alike} or any(load.name in starved for load in pool.loads):
        return False
    means = _means(pool)
    return bool(means) and None not in means and fmean(mean or 0 for mean in means) >= _BUSY_PERCENT


def _means(pool: Pool) -> list[float | None]:
    return [load.mean for load in pool.loads] or [activity.mean(card) for card in pool.cards]


def _buy(fleet: Fleet, pool: Pool, waiting: list[Workload]) -> Advice:
    count = math.ceil(sum(workload.gpus / _per_card(fleet, pool, workload) for workload in waiting) - 1e-9)
    largest = max(math.ceil(workload.gpus / _per_card(fleet, pool, workload)) for workload in waiting)
    span_s = activity.span_s(pool.cards[0])
    watched = show_duration(span_s) if span_s else counted(len(pool.cards[0].samples), "sample")
    return Advice(
        kind="buy",
        title=f"Buy or rent {counted(count, 'more card')} like {pool.name}",
        message=f"The cards in use averaged {fmean(mean or 0 for mean in _means(pool)):.0f}% over {watched}. "
        f"None is idle, unhealthy or starved of input, and no two could be merged. With {count:,} more, "
        f"the {counted(len(waiting), 'waiting workload')} could start now."
        + (f" At least {largest} must be in one node." if largest > 1 else ""),
        workloads=list(map(words.name_of, waiting)),
        buy_cards=count,
        caveats=["That is the queue at one moment. If it empties by itself each day, waiting costs less."],
    )


def _per_card(fleet: Fleet, pool: Pool, workload: Workload) -> int:
    """How many of what it asks for one card gives."""
    if profile := mig_profile(workload.resource or ""):
        whole = fleet.parents.get(pool.cards[0].parent or "")
        profiles = mig_profiles(whole.model, whole.memory_total_mib or 0) if whole else []
        cut = sum(card.parent == pool.cards[0].parent for card in pool.cards)
        return next((known.per_card for known in profiles if known.name == profile), cut)
    gpus = fleet.nodes.get(pool.cards[0].node or "")
    return gpus.replicas if gpus else 1


def what_to_collect(fleet: Fleet, workloads: list[Workload]) -> Advice | None:
    """Only where it matters: work waits for cards, or some are held, and their activity is not known."""
    short = [workload for workload in workloads if workload.cause in _SHORTAGES]
    watched = {card.node for pool in fleet.pools for card in pool.cards if _watched(card.samples)}
    blind = any(load.mean is None for pool in fleet.pools for load in pool.loads)
    if not (blind or (short and (not watched or fleet.nodes.keys() - watched))):
        return None
    how = (
        "Run the doctor with --prometheus URL, on a Prometheus that scrapes dcgm-exporter with its pod labels. "
        "It needs DCGM_FI_DEV_GPU_UTIL (under MIG, DCGM_FI_PROF_GR_ENGINE_ACTIVE) and DCGM_FI_DEV_FB_USED."
        if fleet.nodes or any(pool.kubernetes for pool in fleet.pools)
        else "Run `yourturn doctor --host` on that machine while it is in use, or give --prometheus URL."
    )
    return Advice(
        kind="collect",
        title="Collect activity before deciding",
        message="Whether these cards could be shared, or are too few, depends on their use over time, which "
        f"was not seen{' for all of them' if watched else ''}. {how} Cover a busy day at least.",
        workloads=list(map(words.name_of, short)),
    )


def _watched(samples: list[Sample]) -> bool:
    known = (sample for sample in samples if sample.utilization is not None)
    return len(list(islice(known, activity.FEWEST_SAMPLES))) == activity.FEWEST_SAMPLES
