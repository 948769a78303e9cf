"""Made-up traffic, and made-up users for traces that name none."""

import math
import random
from collections.abc import Iterable, Iterator
from itertools import accumulate

from yourturn.simulate.traces.trace import Request, Trace
from yourturn.types.errors import ConfigError

_SHARES = (
    {"flood": 0.55} | {f"steady-{n}": 0.11 for n in range(1, 4)} | {f"light-{n}": 0.02 for n in range(1, 7)}
)
_BURST_EVERY_S = 60.0
_BURST_S = 10.0
_MOST_TOKENS = 1000


def example_trace(seed: int = 0, *, requests_per_s: float = 4.0, duration_s: float = 300.0) -> Trace:
    """One user who floods in bursts, three steady ones and six light ones."""
    if not (0 < requests_per_s < math.inf and 0 < duration_s < math.inf):
        raise ConfigError("A generated trace needs a rate and a duration above 0.")
    chance = random.Random(seed)
    bursts = max(1, round(duration_s / _BURST_EVERY_S))
    period_s = duration_s / bursts
    arrivals = []
    for user, share in _SHARES.items():
        for _ in range(max(1, round(share * requests_per_s * duration_s))):
            if user == "flood":
                at = period_s * (chance.randrange(bursts) + chance.random() * _BURST_S / _BURST_EVERY_S)
            else:
                at = chance.uniform(0, duration_s)
            arrivals.append((at, user, _length(chance, median=100), _length(chance, median=130)))
    arrivals.sort()
    requests = [
        Request(at - arrivals[0][0], user, size_in, size_out) for at, user, size_in, size_out in arrivals
    ]
    return Trace("generated example", len(requests), requests[-1].at, lambda: requests)


def deal(requests: Iterable[Request], users: int, seed: int = 0) -> Iterator[Request]:
    """Give each request to one of `users` users, of whom the n-th is 1/n as active as the first."""
    if users < 1:
        raise ConfigError(f"Requests cannot be dealt among {users} users. Give 1 or more.")
    chance = random.Random(seed)
    names = [f"user-{rank:0{len(str(users))}}" for rank in range(1, users + 1)]
    weights = list(accumulate(1 / rank for rank in range(1, users + 1)))
    return (request._replace(user=chance.choices(names, cum_weights=weights)[0]) for request in requests)


def _length(chance: random.Random, median: int) -> int:
    return min(_MOST_TOKENS, math.ceil(chance.lognormvariate(math.log(median), 0.9)))
