"""The job trace's side of a run, up to the moment at which the two arrangements are compared."""

import math
from collections.abc import Callable, Iterable

from yourturn.core.jobs.job import Job
from yourturn.core.rules import Rules
from yourturn.simulate.jobs.machines import Machines
from yourturn.simulate.jobs.row import JobRow
from yourturn.simulate.measure.pool_tally import PoolTally
from yourturn.types.errors import Refused


class Training:
    """Jobs go on past `tally.span_s`, since a late request may need their cards, but count no more."""

    def __init__(
        self,
        machines: Machines,
        rows: Iterable[JobRow],
        changes: Iterable[tuple[float, Rules]],
        tally: PoolTally,
    ) -> None:
        self.machines, self._tally = machines, tally
        self._rows, self._changes = iter(rows), iter(changes)
        self._row, self._change = next(self._rows, None), next(self._changes, None)
        self._counting = True

    @property
    def due_at(self) -> float:
        return min(
            self._row.submit_s if self._row else math.inf,
            self._change[0] if self._change else math.inf,
            self._tally.span_s if self._counting else math.inf,
            self.machines.next_end_at,
            self.machines.scheduler.due_at,
        )

    def play_alone(self) -> None:
        now = 0.0
        while self._counting:
            self.advance(now := max(now, self.due_at))

    def advance(self, now: float, on_engine: Callable[[Job], None] = lambda _: None) -> None:
        machines, tally = self.machines, self._tally
        while self._change and self._change[0] <= now:
            machines.scheduler.configure(self._change[1], now)
            self._change = next(self._changes, None)
        machines.end_attempts(now)
        while self._row and self._row.submit_s <= now:
            try:
                machines.submit(self._row, now)
            except Refused as refusal:
                tally.job_causes[str(refusal.reason.code)] += 1
            self._row = next(self._rows, None)
        for job in machines.advance(now):
            if job.engine:
                on_engine(job)
            elif self._counting:
                tally.job_changed(job)
        held = sum(job.milli_gpus for job in machines.scheduler.pool.running if not job.engine)
        tally.training_holds(held / 1000, now)
        if self._counting and now >= tally.span_s:
            machines.switch_off(now)
            tally.spent, self._counting, self._row = machines.spent, False, None
