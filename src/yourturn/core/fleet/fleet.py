"""The fleet: it reads the request scheduler and the job scheduler, and says which replicas start and stop.

A driver calls `job_changed` at each change to an engine's job, and `advance` a few times a second. It submits
a job for each `Launch` and cancels one for each `Halt`, tells the request scheduler when a replica answers,
and then advances both schedulers.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from yourturn.core.fleet.engine import Engine
from yourturn.core.fleet.notices import notice
from yourturn.core.fleet.replica import Replica
from yourturn.core.fleet.swaps import Swap, next_swap
from yourturn.core.jobs.job import Job
from yourturn.core.jobs.scheduler import JobScheduler
from yourturn.core.rules import EngineRules, Rules
from yourturn.core.scheduler import Scheduler
from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import State
from yourturn.types.units import show_duration

_WORTH_WAITING_S = 10.0  # For another try at an engine that would not start.
_NO_PLACE = Reason(Code.SCALED_DOWN, "The settings have no place for this replica.")


class Launch(NamedTuple):
    rules: EngineRules
    replica: Replica


class Halt(NamedTuple):
    job: Job
    reason: Reason


class Fleet:
    def __init__(self, requests: Scheduler, jobs: JobScheduler, now: float) -> None:
        self.engines: dict[str, Engine] = {}
        self._requests, self._jobs, self._born_at = requests, jobs, now
        self._rules: Rules | None = None
        self._replica_of: dict[Job, tuple[Engine, Replica]] = {}
        self._strays: dict[Job, None] = {}
        self._swap: Swap | None = None  # One that is under way.
        self._follow_rules()

    def job_changed(self, job: Job, now: float) -> None:
        self._follow_rules()
        if job not in self._replica_of and (job.ended or not self._adopt(job, now)):
            return
        engine, replica = self._replica_of[job]
        holds_cards = job.state in (State.RUNNING, State.STOPPING)
        if replica.began_at is not None and not holds_cards:
            self._attempt_ended(engine, replica, job, now)
        elif replica.began_at is None and holds_cards:
            replica.adopted = (job.started_at or 0.0) < self._born_at
            replica.began_at = replica.heard_at = max(job.started_at or 0.0, self._born_at)
            replica.backend.gpus, engine.latest_job = job.milli_gpus / 1000, job.id
        if job.stop and not replica.stopped:  # By an admin, or for a job of a higher tier.
            replica.leave(job.stop.reason)
        if job.ended:
            del self._replica_of[job]
            self._drop(engine, replica)

    def refused(self, launch: Launch, why: Reason, now: float) -> None:
        """Its job was not taken."""
        engine = self.engines[launch.rules.name]
        self._drop(engine, launch.replica)
        self._would_not_start(engine, why.message, now)

    def advance(self, now: float) -> list[Launch | Halt]:
        self._follow_rules()
        for engine in self.engines.values():
            slots = set(engine.slots)
            engine.lines = [
                line for line in self._requests.lines.values() if slots & set(line.route.backends)
            ]
            self._check_replicas(engine, now)
            engine.observe(self._requests.rules, now)
            engine.renew()
            engine.shrink(now)
            if engine.fault and engine.fault.code == Code.CANNOT_START:
                self._turn_away(engine, now, unless_within_s=_WORTH_WAITING_S)
        swap = self._follow_swaps(now)
        moves: list[Launch | Halt] = [*self._halts()]
        for engine in self.engines.values():
            if not self._swap or self._swap.heir is engine:
                moves += self._launches(engine, now)
            told = notice(engine, swap, self._jobs.pool, now)
            for slot in engine.slots:
                slot.notice = told
        return moves

    def _follow_rules(self) -> None:
        if (rules := self._requests.rules) is self._rules:
            return
        self._rules = rules
        for name, engine in list(self.engines.items()):
            if name not in rules.engines:
                engine.rules, engine.slots = replace(engine.rules, min=0, max=0), []
        for name, own in rules.engines.items():
            engine = self.engines.setdefault(name, Engine(own))
            if own.revision != engine.rules.revision:
                engine.forgive()
            engine.rules, engine.slots = own, [self._requests.backends[key] for key in own.keys]

    def _adopt(self, job: Job, now: float) -> bool:
        """One that was asked for, one of an earlier server, or one that an admin has retried."""
        assert job.engine
        engine = self.engines.get(job.engine.name)
        replica = next((replica for replica in engine.replicas if not replica.job), None) if engine else None
        if engine and not replica and (slot := engine.free_slot()):
            engine.replicas.append(replica := Replica(slot, job.engine.revision, used_at=now))
            engine.demand.inherit(len(engine.replicas), now)
        if not (engine and replica):
            if not job.stop:
                self._strays[job] = None
            return False
        replica.job, replica.revision, self._replica_of[job] = job, job.engine.revision, (engine, replica)
        return True

    def _drop(self, engine: Engine, replica: Replica) -> None:
        if replica in engine.replicas:
            engine.replicas.remove(replica)
            replica.backend.leaving = False

    def _attempt_ended(self, engine: Engine, replica: Replica, job: Job, now: float) -> None:
        ready_at = replica.began_at if replica.adopted else replica.ready_at
        if ready_at is None and replica.has_answered:  # Since the last `advance`.
            ready_at = now
        replica.vacate()
        if replica.leaving:
            if replica.may_stay and ready_at is not None:
                engine.forgive()
            return
        cause = job.reason.message if job.reason else "It exited with code 0."
        self._failed(engine, replica, cause, None if ready_at is None else now - ready_at, now)
        if engine.retry_at > now:  # Otherwise its job runs again, and keeps its claim on the cards.
            replica.leave(Reason(Code.ENGINE_FAILED, cause))

    def _failed(
        self, engine: Engine, replica: Replica, cause: str, served_s: float | None, now: float
    ) -> None:
        assert replica.job
        cause = f"{cause} An admin can read its log: `yourturn logs {replica.job.id}`."
        if served_s is None:
            self._would_not_start(engine, cause, now)
        else:
            message = f"The engine for {engine.rules.name} has crashed. {cause}"
            engine.failed(Reason(Code.ENGINE_FAILED, message), served_s, now)

    def _would_not_start(self, engine: Engine, cause: str, now: float) -> None:
        message = f"The engine for {engine.rules.name} did not become ready. {cause}"
        engine.failed(Reason(Code.CANNOT_START, message), None, now)
        self._turn_away(engine, now, unless_within_s=0.0)

    def _turn_away(self, engine: Engine, now: float, *, unless_within_s: float) -> None:
        """Durable requests wait it out."""
        left_s = engine.retry_at - now
        if left_s <= unless_within_s or any(replica.began_at is not None for replica in engine.staying):
            return
        for line in engine.lines:
            for ticket in [] if line.serving(now) else [one for one in line.waiting if not one.durable]:
                ticket.retry_after_s = left_s
                self._requests.settle(ticket, State.FAILED, now, reason=engine.fault)

    def _check_replicas(self, engine: Engine, now: float) -> None:
        timeout_s = engine.rules.load_timeout_s
        for replica in engine.staying:
            if replica.ready and replica.ready_at is None and replica.began_at is not None:
                replica.ready_at = replica.used_at = now
                engine.fault = None
                if not replica.adopted:
                    engine.loaded(now - replica.began_at)
            if replica.ready and not replica.backend.health.ejections:
                replica.heard_at = now
            if replica.backend not in engine.slots:  # No request can reach it any more.
                replica.leave(_NO_PLACE)
            elif replica.silent_s(now) >= timeout_s:
                detail = "it had stalled" if replica.ready else replica.backend.detail
                detail = f" ({detail})" if detail else ""
                cause = f"It did not answer for {show_duration(timeout_s)} (load_timeout){detail}."
                replica.leave(Reason(Code.ENGINE_FAILED, cause))
                served_s = None if replica.ready_at is None else replica.heard_at - replica.ready_at
                self._failed(engine, replica, cause, served_s, now)
            if replica.backend.drained and not replica.leaving:
                replica.leave(Reason(Code.SCALED_DOWN, "An admin has drained it."))

    def _follow_swaps(self, now: float) -> Swap | None:
        """Until the heir has the cards that were cleared for it, no other engine asks for any."""
        if swap := self._swap:
            clearing = any(victim.began_at is not None for victim in swap.victims)
            if swap.heir.pending and (clearing or self._jobs.due_at <= now):
                return swap
            self._swap = None
        swap = next_swap(self.engines.values(), self._jobs.pool, now)
        if swap and swap.at <= now:
            self._swap = swap
            reason = Reason(Code.MODEL_SWAP, f"It gave way to the engine for {swap.heir.rules.name}.")
            rivals = [
                r for engine in self.engines.values() if engine is not swap.heir for r in engine.pending
            ]
            for replica in (*swap.victims, *rivals):
                replica.leave(reason)
        return swap

    def _halts(self) -> Iterator[Halt]:
        strays, self._strays = self._strays, {}
        for job in strays:
            yield Halt(job, _NO_PLACE)
        for job, (_, replica) in self._replica_of.items():
            if replica.leaving and not replica.stopped and not replica.finishing:
                replica.stopped = True
                yield Halt(job, replica.leaving)

    def _launches(self, engine: Engine, now: float) -> Iterator[Launch]:
        """One that is still draining is quicker to have than a new one."""
        for _ in range(engine.demand.wanted - len(engine.staying)):
            draining = (r for r in engine.replicas if r.may_stay and not r.stopped and not r.backend.drained)
            if kept := next((r for r in draining if r.backend in engine.slots), None):
                kept.stay()
            elif now >= engine.retry_at and (slot := engine.free_slot()):
                engine.replicas.append(
                    replica := Replica(slot, engine.rules.revision, last_sent=slot.last_sent)
                )
                engine.grew(now)
                yield Launch(engine.rules, replica)
