"""Fair order for jobs: whoever has had the fewest GPU-seconds for their weight goes next.

Use halves with each half-life. Rather than shrink every account as time passes, new use is counted at a
price that doubles (Cormode et al., "Forward Decay", ICDE 2009), so an account's place changes only while
its jobs run. A running job also counts some time ahead, or one user would take every card that comes free
at the same moment.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from yourturn.core.policies import Context
from yourturn.core.policies.account import Account
from yourturn.core.policies.fair import Fair
from yourturn.core.ticket import Ticket

_AHEAD = 1 / 168  # Of a half-life: an hour of a week.
_MOST_DOUBLINGS = 200
_NO_CARD_MILLI = 10  # What a job without a card counts as, so that those take fair turns too.


def gpus_charged(milli_gpus: int) -> float:
    return (milli_gpus or _NO_CARD_MILLI) / 1000


@dataclass(slots=True)
class _Meter:
    total: float = 0.0
    price: float = 0.0  # When the total was last brought up to date.
    gpus: float = 0.0


class Use:
    """By account, across tiers."""

    def __init__(self, half_life_s: float) -> None:
        self.now = -math.inf
        self.price = 1.0  # Of a GPU-second now.
        self._half_life_s = half_life_s
        self._epoch: float | None = None
        self._meters: dict[str, _Meter] = {}

    def move_to(self, now: float, half_life_s: float) -> bool:
        """True if every amount has been restated, so that the order must be built again."""
        self.now = now = max(self.now, now)
        self._epoch = now if self._epoch is None else self._epoch
        doublings = (now - self._epoch) / self._half_life_s
        self.price = 2 ** min(doublings, 2 * _MOST_DOUBLINGS)
        if doublings < _MOST_DOUBLINGS and half_life_s == self._half_life_s:
            return False
        meters = {
            name: _Meter(self._total(old) / self.price, 1.0, old.gpus) for name, old in self._meters.items()
        }
        self._meters = {name: meter for name, meter in meters.items() if meter.gpus or meter.total > 1e-3}
        self._epoch, self._half_life_s, self.price = now, half_life_s, 1.0
        return True

    def add(self, accounts: Iterable[str], gpu_seconds: float, ago_s: float) -> None:
        for name in accounts:
            meter = self._meters.setdefault(name, _Meter())
            meter.total += gpu_seconds * self.price * 0.5 ** (ago_s / self._half_life_s)

    def run(self, accounts: Iterable[str], gpus: float) -> None:
        """They now hold this many more, or fewer."""
        for name in accounts:
            meter = self._meters.setdefault(name, _Meter())
            meter.total, meter.price = self._total(meter), self.price
            meter.gpus = round(meter.gpus + gpus, 3)

    def of(self, account: str) -> float:
        if not (meter := self._meters.get(account)):
            return 0.0
        return self._total(meter) + meter.gpus * _AHEAD * self._half_life_s * self.price

    def _total(self, meter: _Meter) -> float:
        return meter.total + meter.gpus * (self.price - meter.price) * self._half_life_s / math.log(2)


class FairShare(Fair):
    allowance = 0.0

    def __init__(self, context: Context, use: Use) -> None:
        super().__init__(context)
        self._use = use

    def price(self, cost: float) -> float:
        return cost * self._use.price

    def recount(self, ticket: Ticket) -> None:
        """The use of this ticket's user has changed. It may be waiting in another tier, or running."""
        account = self._root
        for share in ticket.shares:
            if not (child := account.children.get(share.name)) or not child.waiting:
                break
            account = child
            self._lift(account)
        self._refile(account)

    def _lift(self, account: Account) -> None:
        account.settled = self._use.of(account.name) / account.weight

    def _started(self, ticket: Ticket, cost: float) -> None: ...

    def _settled(self, ticket: Ticket, cost: float) -> None: ...
