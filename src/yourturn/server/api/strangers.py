"""What a list shows of a request to those who have no right to it."""

from msgspec.structs import replace

from yourturn.types.reasons import Code, Reason
from yourturn.types.tickets import TicketView

_ENGINE_TROUBLE = (Code.BACKEND_DOWN, Code.CANNOT_START, Code.ENGINE_FAILED)


def discreet(ticket: TicketView) -> TicketView:
    """After its first sentence, a managed engine's trouble names its job, and may name its program."""
    if ticket.id or not (reason := ticket.reason) or reason.code not in _ENGINE_TROUBLE:
        return ticket
    first, stop, _ = reason.message.partition(". ")
    return replace(ticket, reason=Reason(reason.code, first + stop.strip()))
