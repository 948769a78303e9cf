"""Requests sent to the replicas in turn, with no gateway."""

import itertools
import math
from collections.abc import Callable, Iterable

from yourturn.simulate.call import Call
from yourturn.simulate.clock import Clock
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.replica import TRANSIT_S, Replica
from yourturn.types.reasons import Code


def play_direct(
    calls: Iterable[Call],
    spec: EngineSpec,
    replicas: int = 1,
    on_end: Callable[[Call], None] = lambda _: None,
) -> None:
    """Play calls, given in order of time, to their end. They do not reach `on_end` in order of time.

    An overloaded engine's queue has no bound, but what stands more than a batch from its head changes
    nothing yet. So each replica has a clock of its own, and runs ahead until its queue is that short.
    """
    clocks = [Clock() for _ in range(replicas)]
    fleet = [Replica(spec, clock, on_end) for clock in clocks]
    turns = itertools.cycle(range(replicas))
    for call in calls:
        if not call.fits(spec):
            call.refused_at, call.reason = call.at, Code.TOO_LARGE
            on_end(call)
            continue
        call.dispatched_at, call.replica = call.at, next(turns)
        clock, replica = clocks[call.replica], fleet[call.replica]
        while clock.step(math.nextafter(call.at + TRANSIT_S, 0)):  # Those sent together share a step.
            pass
        while len(replica.engine.waiting) > spec.max_sequences:
            clock.step()
        clock.now = max(clock.now, call.at + TRANSIT_S)
        replica.add(call)
    for clock in clocks:
        while clock.step():
            pass
