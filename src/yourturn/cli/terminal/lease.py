"""The connection through which an attached job holds its place, and then its cards."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec

from yourturn.client import calls
from yourturn.client.patience import Patience, pause
from yourturn.client.wire import Wire
from yourturn.types.errors import Unreachable, YourturnError
from yourturn.types.tickets import LeaseUpdate, TicketView

_REPORTING_S = 10.0


class Lease:
    """`latest` is the server's last word. `trouble` says why it is old, and is final unless `Unreachable`."""

    def __init__(self, wire: Wire, ticket: TicketView) -> None:
        self.latest = LeaseUpdate(ticket)
        self.trouble: YourturnError | None = None
        self.id = str(ticket.id)
        self._wire = wire

    def hold(self, on_change: Callable[[], object]) -> None:
        """For as long as this process lives. While the server is away, nobody else is given the cards."""
        threading.Thread(target=self._follow, args=[on_change], daemon=True).start()

    def cancel(self) -> None:
        with suppress(YourturnError):  # Dropping the lease ends it too.
            self._wire.make(calls.cancel(self.id))

    def report_exit(self, code: int) -> None:
        patience = Patience(_REPORTING_S)
        with suppress(YourturnError):
            while True:
                try:
                    self._wire.make(calls.report_exit(self.id, code))
                    return
                except YourturnError as error:
                    pause(patience.pause_s(error))

    def _follow(self, on_change: Callable[[], object]) -> None:
        def note(trouble: YourturnError | None) -> None:
            self.trouble = trouble
            on_change()

        patience = Patience(math.inf, note)
        try:
            while self.latest.ticket.state not in calls.ENDED:
                try:
                    for update in _updates(self._wire.stream(calls.lease(self.id))):
                        self.latest = update
                        patience.answered()
                        note(None)
                    pause(patience.pause_s())
                except YourturnError as error:
                    pause(patience.pause_s(error))
        except YourturnError as error:
            note(error)


def _updates(pieces: Iterable[bytes]) -> Iterator[LeaseUpdate]:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        try:
            yield from [msgspec.json.decode(line, type=LeaseUpdate) for line in lines if line]
        except msgspec.DecodeError:
            raise Unreachable("The server did not answer as yourturn does.") from None
