"""When a merged request fails: who runs again with whom, and what is remembered."""

from collections import Counter
from collections.abc import Collection, Iterable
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
    UNSPLITTABLE = auto()  # For the model, or for one input, such as one whose result is NaN.


@dataclass(slots=True)
class _Refusal:
    items: int
    users: frozenset[str]
    unproven: int  # Members that have not succeeded since.


@dataclass(frozen=True, slots=True, eq=False)
class Cohort:
    """Some members of a failed bundle. They run again together, and with nobody else."""

    refusals: tuple[_Refusal, ...] = ()


class Faults:
    def __init__(self) -> None:
        self._suspects: dict[str, float] = {}  # Users, and until when.
        # The most items, and until when. By merge key and user, where None is everybody.
        self._caps: dict[tuple[str | None, str | None], tuple[int, float]] = {}
        self._merged: set[Ticket] = set()  # Those that had company when they were last sent.
        self._splits: dict[str | None, float] = {}  # Merge keys whose replies have lately been split.
        self._blamed: dict[str | None, tuple[set[str], float]] = {}  # Who was in every bundle that was not.

    def may_share(self, one: Ticket, other: Ticket) -> bool:
        """A user whose input has spoiled a bundle is merged with nobody else for a while."""
        return one.user == other.user or not (one.user in self._suspects or other.user in self._suspects)

    def most_items(self, ticket: Ticket, max_size: int) -> int:
        caps = (self._caps.get((ticket.work.merge_key, user)) for user in (ticket.user, None))
        return min([max_size, *(cap[0] for cap in caps if cap)]) if self._caps else max_size

    def sent(self, members: Collection[Ticket]) -> None:
        if len(members) > 1:
            self._merged.update(members)
        else:
            self._merged.difference_update(members)

    def failed(self, bundle: Bundle, fault: Fault, now: float) -> None:
        """Give each member its cohort. Halves keep a user's tickets together, so others get clear soon."""
        members = sorted(bundle.members, key=lambda ticket: ticket.user)
        if fault is Fault.UNSPLITTABLE:
            self._halve_users(bundle, now)
            self._blame(bundle, now)
            return
        self._suspects |= dict.fromkeys(bundle.deserters, now + _APART_S)
        if fault is Fault.BROKEN:
            for ticket in members:
                ticket.cohort = Cohort()
            return
        earlier = bundle.stand_in.cohort.refusals if bundle.stand_in.cohort else ()
        users = frozenset(ticket.user for ticket in members)
        refusals = (*earlier, _Refusal(bundle.items, users, len(members) + len(bundle.deserters)))
        halves = Cohort(refusals), Cohort(refusals)
        for at, ticket in enumerate(members):
            ticket.cohort = halves[2 * at // len(members)]

    def ended(self, ticket: Ticket, now: float) -> None:
        """A bundle whose members have all succeeded since was refused for its size."""
        if ticket in self._merged and ticket.state is State.DONE:
            self._splits[ticket.work.merge_key] = now + _UNMERGED_S
            self._caps.pop((ticket.work.merge_key, None), None)
        self._merged.discard(ticket)
        if not ticket.cohort:
            return
        if ticket.state is not State.DONE:
            self._suspects[ticket.user] = now + _APART_S
            return
        for refusal in ticket.cohort.refusals:
            refusal.unproven -= 1
            if not refusal.unproven:
                self._cap(ticket, refusal.users, refusal.items // 2, now + _CAPPED_S)

    def forget(self, now: float) -> None:
        self._suspects = {user: until for user, until in self._suspects.items() if until > now}
        self._caps = {key: cap for key, cap in self._caps.items() if cap[1] > now}
        self._splits = {key: until for key, until in self._splits.items() if until > now}
        self._blamed = {key: blamed for key, blamed in self._blamed.items() if blamed[1] > now}

    def _blame(self, bundle: Bundle, now: float) -> None:
        """It is the model's fault only if no reply has been split, and no one sender explains that."""
        key, users = bundle.stand_in.work.merge_key, {t.user for t in bundle.members} | bundle.deserters
        common = users & self._blamed[key][0] if key in self._blamed else users
        self._blamed[key] = common or users, now + _UNMERGED_S
        if not common and key not in self._splits:
            self._cap(bundle.stand_in, [None], 1, now + _UNMERGED_S)

    def _halve_users(self, bundle: Bundle, now: float) -> None:
        """Until one is left, whose requests then go alone. One request cannot be tested, so that is brief."""
        counts, halves = Counter(ticket.user for ticket in bundle.members), (Cohort(), Cohort())
        half_of = {user: halves[2 * at // len(counts)] for at, user in enumerate(sorted(counts))}
        for ticket in bundle.members:
            ticket.cohort = half_of[ticket.user]
        sizes = Counter(ticket.cohort for ticket in bundle.members)
        if len(counts.keys() | bundle.deserters) == 1:
            self._cap(bundle.stand_in, counts, 1, now + _UNMERGED_S)
        else:
            untested = [user for user in counts if sizes[half_of[user]] == 1]
            self._cap(bundle.stand_in, [*untested, *bundle.deserters], 1, now + _CAPPED_S)

    def _cap(self, like: Ticket, users: Iterable[str | None], items: int, until: float) -> None:
        for user in users:
            key = like.work.merge_key, user
            if key not in self._caps or (items, -until) <= (self._caps[key][0], -self._caps[key][1]):
                self._caps[key] = items, until
