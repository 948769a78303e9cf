"""Durable bodies on their way to the store. They have room of their own, apart from the live line's."""

from yourturn.core.ledger import Ledger
from yourturn.core.scheduler import Scheduler
from yourturn.types.errors import Refused


class Uploads:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._ledger = scheduler, Ledger()

    def hold_bytes(self, user: str, size: int, so_far: int = 0) -> None:
        self._ledger.add_bytes(user, size)
        if excess := self._ledger.excess_bytes(user, so_far + size, self._scheduler.rules):
            self.release_bytes(user, size)
            message = "Too many durable requests are being uploaded at once (requests.max_waiting_bytes)."
            raise Refused(excess.code, message, retry_after_s=1)

    def release_bytes(self, user: str, size: int) -> None:
        self._ledger.add_bytes(user, -size)
