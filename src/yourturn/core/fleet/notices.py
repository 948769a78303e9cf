"""What a request is told while its model has no replica that is ready. No job but the engine's is named."""

import math

from yourturn.core.backend import Notice
from yourturn.core.fleet.engine import Engine
from yourturn.core.fleet.swaps import Swap
from yourturn.core.jobs.pool import Pool
from yourturn.types.reasons import Code, Reason
from yourturn.types.units import show_duration

_MARGIN = 1.4


def notice(engine: Engine, swap: Swap | None, pool: Pool, now: float) -> Notice:
    name, load_s = f"The engine for {engine.rules.name}", engine.load_s
    usual = "This is its first load." if load_s is None else f"It loads in about {show_duration(load_s)}."

    def loading(code: Code, message: str, after_s: float | None = 0.0, or_more_s: float = 0.0) -> Notice:
        reason = Reason(code, f"{message} {usual}")
        if load_s is None or after_s is None:
            return Notice(reason, None, None)
        eta_s = max(load_s + after_s, (_MARGIN - 1) * load_s / 2)  # One that is late is not nearly done.
        return Notice(reason, eta_s, eta_s + (_MARGIN - 1) * load_s + or_more_s)

    if began := [replica.began_at for replica in engine.staying if replica.began_at is not None]:
        spent_s = now - min(began)
        return loading(
            Code.BACKEND_LOADING, f"{name} is loading, for {show_duration(spent_s)} now.", -spent_s
        )
    if not engine.rules.max:
        return Notice(Reason(Code.BACKEND_DOWN, f"{name} may not run now (replicas.max is 0)."), None, None)
    if all(slot.drained for slot in engine.slots):
        message = f"{name} is drained. An admin can bring it back with `yourturn resume`."
        return Notice(Reason(Code.BACKEND_DRAINED, message), None, None)
    if engine.fault and (left_s := engine.retry_at - now) > 0:
        return loading(
            Code.BACKEND_DOWN, f"{engine.fault.message} It is tried again in {_s(left_s)}.", left_s
        )
    if swap and swap.heir is engine:
        left_s = max(0.0, swap.at - now)
        turn = f", for {_s(left_s)} at most (swap_after)" if 0 < left_s < math.inf else ""
        message = f"{name} is loading next. Another model has the GPU{turn}, and what runs there must finish."
        return loading(Code.MODEL_SWAP, message, left_s if left_s < math.inf else None, load_s or 0.0)
    job = next((replica.job for replica in engine.pending if replica.job), None)
    if job and job.heir:
        grace_s = max((other.grace_s for other in pool.running if other.stop), default=0.0)
        message = f"{name} is loading next, once a preempted job has saved and stopped."
        return loading(Code.BACKEND_LOADING, message, 0.0, grace_s)
    if job or swap:
        advice = f" An admin can see why: `yourturn why {job.id}`." if job else ""
        return loading(Code.GPUS_BUSY, f"{name} waits for a GPU before loading.{advice}", None)
    return loading(Code.BACKEND_LOADING, f"{name} is stopped, and a request starts it loading.")


def _s(seconds: float) -> str:
    return show_duration(max(1.0, seconds))
