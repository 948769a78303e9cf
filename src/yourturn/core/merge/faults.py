"""When a merged request fails: who runs again with whom, and what is remembered."""

from dataclasses import dataclass
from enum import Enum, auto

from yourturn.core.merge.bundle import Bundle
from yourturn.core.ticket import Ticket
from yourturn.types.tickets import State

_APART_S = 60.0
_CAPPED_S = 60.0
_UNMERGED_S = 600.0


class Fault(Enum):
    REFUSED = auto()  # For one input, or for its size. Halves will tell which.
    BROKEN = auto()  # There was no verdict. An input that kills the engine gets just one more chance to.
    UNSPLITTABLE = auto()


@dataclass(slots=True)
class _Refusal:
    items: int
    unproven: int  # Members that have not succeeded since.


@dataclass(frozen=True, slots=True, eq=False)
class Cohort:
    """Some members of a failed bundle. They run again together, and with nobody else."""

    refusals: tuple[_Refusal, ...] = ()


class Faults:
    def __init__(self) -> None:
        self._suspects: dict[str, float] = {}  # Users, and until when.
        self._caps: dict[str | None, tuple[int, float]] = {}  # By merge key: the most items, and until when.

    def may_share(self, one: Ticket, other: Ticket) -> bool:
        """A user whose input has spoiled a bundle is merged with nobody else for a while."""
        return one.user == other.user or not (one.user in self._suspects or other.user in self._suspects)

    def most_items(self, ticket: Ticket, max_size: int) -> int:
        cap = self._caps.get(ticket.work.merge_key)
        return min(cap[0], max_size) if cap else max_size

    def failed(self, bundle: Bundle, fault: Fault, now: float) -> None:
        """Give each member its cohort. Halves keep a user's tickets together, so others get clear soon."""
        members = sorted(bundle.members, key=lambda ticket: ticket.user)
        if fault is Fault.UNSPLITTABLE:
            self._cap(bundle.stand_in, 1, now + _UNMERGED_S)
        else:
            self._suspects |= dict.fromkeys(bundle.deserters, now + _APART_S)
        if fault is not Fault.REFUSED:
            for ticket in members:
                ticket.cohort = Cohort()
            return
        earlier = bundle.stand_in.cohort.refusals if bundle.stand_in.cohort else ()
        refusals = (*earlier, _Refusal(bundle.items, len(members) + len(bundle.deserters)))
        halves = Cohort(refusals), Cohort(refusals)
        for at, ticket in enumerate(members):
            ticket.cohort = halves[2 * at // len(members)]

    def ended(self, ticket: Ticket, now: float) -> None:
        """A bundle whose members have all succeeded since was refused for its size."""
        if not ticket.cohort:
            return
        if ticket.state is not State.DONE:
            self._suspects[ticket.user] = now + _APART_S
            return
        for refusal in ticket.cohort.refusals:
            refusal.unproven -= 1
            if not refusal.unproven:
                self._cap(ticket, refusal.items // 2, now + _CAPPED_S)

    def forget(self, now: float) -> None:
        self._suspects = {user: until for user, until in self._suspects.items() if until > now}
        self._caps = {key: cap for key, cap in self._caps.items() if cap[1] > now}

    def _cap(self, ticket: Ticket, items: int, until: float) -> None:
        key = ticket.work.merge_key
        if key not in self._caps or items <= self._caps[key][0]:
            self._caps[key] = items, until
