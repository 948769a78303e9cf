"""Whose turn it is: across lines, tiers and replicas."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest

from yourturn.core.backend import Backend
from yourturn.core.ledger import Ledger
from yourturn.core.line import Line
from yourturn.core.merge.pools import Pools
from yourturn.core.policies import Policy
from yourturn.core.replicas import choose
from yourturn.core.ticket import Group, Ticket

_LOOK_AHEAD = 32


class Turns:
    """Tiers go in order. Within one, lines that share a backend take turns, a request at a time."""

    def __init__(self, ledger: Ledger, pools: Pools) -> None:
        self._ledger, self._pools = ledger, pools
        self._holding = True  # Whether tickets that are held for company are passed over,
        self._kept_for: set[Backend] = set()  # and where those that have been would run.
        # Lines with tickets waiting, and since when they have had no turn.
        self._rota: dict[Line, float] = {}
        self._paused: defaultdict[str, set[Policy]] = defaultdict(set)  # Accounts at their max_running.

    def waits(self, line: Line, now: float) -> None:
        self._rota.setdefault(line, now)

    def left(self, line: Line, now: float, *, served: bool) -> None:
        if served or not line.waiting:
            del self._rota[line]
        if line.waiting:
            self.waits(line, now)

    def resume(self, account: str | None = None) -> None:
        """Let an account that was at its limit compete again; or all of them."""
        for name in list(self._paused) if account is None else [account]:
            for policy in self._paused.pop(name, ()):
                policy.resume(name)

    def next(self, now: float) -> tuple[Ticket, Backend] | None:
        """Work may pass a ticket that is held for company, but not to take the last place from it."""
        self._holding = True
        self._kept_for.clear()
        turn = self._reserved(now) or self._in_order(now)
        if turn and turn[1] in self._kept_for and turn[1].window.in_flight + 1 >= turn[1].window.size:
            self._holding = False
            return self._reserved(now) or self._in_order(now)
        return turn

    def has_room(self, ticket: Ticket, line: Line, now: float) -> bool:
        """Whether a ticket would start now, were it its turn."""
        return not self._ledger.at_running_limit(ticket, line.rules) and any(
            backend.takes_work(now)
            and not backend.partition.bars(ticket.group, line.rules)
            and not (ticket.spare and backend.window.spare.holds(now))
            and not (backend.must_swap(ticket.model) and backend.tickets)
            and backend.window.admits(ticket, now)
            for backend in line.route.backends
        )

    def _reserved(self, now: float) -> tuple[Ticket, Backend] | None:
        """A tier that has less than its reserve running goes first, however low it is."""
        for line in self._rota:
            for tier in line.rules.reserves:
                owing = [
                    backend
                    for backend in line.route.backends
                    if backend.partition.owed(tier, line.rules)
                    and not self._swap_is_due(line, tier, backend, now)
                ]
                for standing in [*line.rules.all_above(tier), tier] if owing else []:
                    if turn := self._try(line, standing, owing, set(), now, only=tier):
                        return turn
        return None

    def _in_order(self, now: float) -> tuple[Ticket, Backend] | None:
        closed: set[Backend] = set()  # Their next room belongs to a ticket that has been passed.
        for tiers in zip_longest(*(line.tiers() for line in self._rota)):
            wanted: set[Backend] = set()
            for line, tier in zip(self._rota, tiers, strict=True):
                if not _has_tickets(line, tier):
                    continue
                backends = [
                    backend
                    for backend in line.route.backends
                    if backend not in closed
                    and not (line.rules.tier(tier).spare and backend.window.spare.holds(now))
                ]
                for backend in [b for b in backends if b.must_swap(line.route.model)]:
                    overdue = self._overdue(line, tier, backend, now)
                    if backend.tickets or (not overdue and self._loaded_is_wanted(backend, tier)):
                        backends.remove(backend)
                        (closed if overdue else wanted).add(backend)
                if turn := self._try(line, tier, backends, wanted, now):
                    return turn
            closed |= wanted
        return None

    def _try(
        self,
        line: Line,
        tier: str,
        backends: list[Backend],
        wanted: set[Backend],
        now: float,
        *,
        only: str | None = None,
    ) -> tuple[Ticket, Backend] | None:
        """The tier's next ticket, if one of these has room for it. If none has, they join `wanted`.

        `only` keeps to the tickets whose own tier that is.
        """
        if not _has_tickets(line, tier):
            return None
        policy, backends = line.policies[tier], [backend for backend in backends if backend.takes_work(now)]
        places = {group: _places(line, group, backends, now) for group in policy.groups}
        groups = [group for group in places if places[group] and only in (None, group.tier)]
        for ticket in self._candidates(line, policy, groups):
            replicas = places[ticket.group]
            if ticket.moved:  # It has one retry, which is not for testing a backend that has stalled.
                replicas = [backend for backend in replicas if not backend.health.ejections] or replicas
            if backend := choose(ticket, replicas, now):
                return ticket, backend
            wanted.update(replicas)
        return None

    def _candidates(self, line: Line, policy: Policy, groups: list[Group]) -> Iterator[Ticket]:
        """Whose turn it is, and then a newcomer's stream, which may use room that the first cannot.

        A learned window limits requests that do not stream more cautiously than it limits streams.
        """
        ledger = self._ledger
        while (head := self._head(line, policy, groups)) and (
            limit := ledger.at_running_limit(head, line.rules)
        ):
            policy.pause(head, limit[0].account)
            self._paused[limit[0].account].add(policy)
        if head is None:
            return
        yield head
        if head.work.streams or not line.streams_waiting:
            return
        if not all(backend.window.fixed for backend in line.route.backends):
            for ticket in islice(policy.front(groups), _LOOK_AHEAD):
                if ticket.work.streams and ledger.is_newcomer(ticket):
                    if not ledger.at_running_limit(ticket, line.rules):
                        yield ticket
                    return

    def _head(self, line: Line, policy: Policy, groups: list[Group]) -> Ticket | None:
        head, pools = policy.peek(groups), self._pools
        if not (head and self._holding and pools.holds(head)):
            return head
        self._kept_for.update(line.route.backends)
        if len(pools.pool_of[head].tickets) == len(line.waiting):
            return None
        return next((ticket for ticket in policy.in_order(groups) if not pools.holds(ticket)), None)

    def _overdue(self, line: Line, tier: str, backend: Backend, now: float) -> bool:
        """Whether the loaded model has had its time, which leaves half of any wait for the swap itself."""
        allowed_s = line.rules.tier(tier).max_wait_s or line.rules.max_wait_s
        spell_s = min(backend.window.rules.swap_after_s or 0.0, allowed_s / 2)
        return backend.model_since is not None and now - max(self._rota[line], backend.model_since) >= spell_s

    def _swap_is_due(self, line: Line, tier: str, backend: Backend, now: float) -> bool:
        """For this line or for another."""
        return backend.must_swap(line.route.model) or any(
            backend in other.route.backends
            and backend.must_swap(other.route.model)
            and self._overdue(other, tier, backend, now)
            for other in self._rota
        )

    def _loaded_is_wanted(self, backend: Backend, tier: str) -> bool:
        return any(
            line.route.model == backend.model and backend in line.route.backends and _has_tickets(line, tier)
            for line in self._rota
        )


def _has_tickets(line: Line, tier: str | None) -> bool:
    return tier in line.policies and bool(line.policies[tier].groups)


def _places(line: Line, group: Group, backends: list[Backend], now: float) -> list[Backend]:
    places = []
    for backend in backends:
        if backend.partition.bars(group, line.rules):
            backend.window.share_binds(now)
        else:
            places.append(backend)
    return places
