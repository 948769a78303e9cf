"""One replica: a job on the pool, and the backend that it becomes."""

from dataclasses import dataclass

from yourturn.core.backend import Backend
from yourturn.core.health import Health
from yourturn.core.jobs.job import Job
from yourturn.types.reasons import Code, Reason
from yourturn.types.status import BackendState


@dataclass(slots=True, eq=False)
class Replica:
    backend: Backend
    revision: str
    job: Job | None = None  # None until it has been submitted.
    began_at: float | None = None  # Of its attempt, for as long as that holds cards.
    adopted: bool = False  # That attempt began under an earlier server.
    ready_at: float | None = None
    heard_at: float = 0.0  # When it was last ready,
    used_at: float = 0.0  # and last had work.
    last_sent: int = 0
    leaving: Reason | None = None  # It gets no more work, and is stopped once it has none.
    may_stay: bool = False  # It leaves only because it is not needed.
    stopped: bool = False

    @property
    def ready(self) -> bool:
        return self.began_at is not None and self.backend.state is BackendState.READY

    @property
    def has_answered(self) -> bool:
        """Until it first does, its backend is stopped or loading."""
        return self.backend.state in (BackendState.READY, BackendState.DOWN)

    @property
    def loading(self) -> bool:
        return self.began_at is not None and not self.ready

    @property
    def worth(self) -> tuple[bool, bool, int, float]:
        """Of several, the least is the one to do without."""
        return self.began_at is not None, self.ready, len(self.backend.tickets), self.used_at

    @property
    def finishing(self) -> bool:
        """It has work that is worth waiting for."""
        failed = self.leaving and self.leaving.code == Code.ENGINE_FAILED
        return self.ready and bool(self.backend.tickets) and not failed

    def silent_s(self, now: float) -> float:
        """How long it has been away, or has held work and produced nothing.

        A reply that does not stream shows nothing until it ends, so its time is not held against it.
        """
        if self.began_at is None:
            return 0.0
        backend, away_s = self.backend, now - self.heard_at
        if not self.ready:
            return away_s
        unseen = (ticket.ran_s(now) for ticket in backend.tickets if not ticket.work.streams)
        return max(away_s, backend.health.silent_s(now)) - max(unseen, default=0.0)

    def leave(self, reason: Reason, *, may_stay: bool = False) -> None:
        self.leaving, self.may_stay, self.backend.leaving = reason, may_stay, True

    def stay(self) -> None:
        self.leaving, self.may_stay, self.backend.leaving = None, False, False

    def vacate(self) -> None:
        """Its attempt has ended. The next is not to blame for its stalls."""
        self.began_at = self.ready_at = None
        self.backend.state, self.backend.detail, self.backend.health = BackendState.STOPPED, None, Health()

    def worked(self, now: float) -> bool:
        """Since this was last asked."""
        backend = self.backend
        if worked := bool(backend.tickets) or backend.last_sent != self.last_sent:
            self.used_at, self.last_sent = now, backend.last_sent
        return worked
