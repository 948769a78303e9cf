"""Who and what is in a trace, from one pass over it."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from yourturn.simulate.traces import Request

MOST_USERS = 20_000
_MOST_MODELS = 50


class Census:
    """Exact up to `most_users`. Past that, users are sampled by a hash of the name, so that each one kept
    has a true count, and the busiest are found apart by Misra and Gries's method."""

    def __init__(self, requests: Iterable[Request], most_users: int = MOST_USERS) -> None:
        self.rows = 0
        self.first_at = self.last_at = 0.0
        self.has_blocks = self.has_tiers = False
        self.models: Counter[str] = Counter()
        self.one_in = 1  # Of users, in the sample.
        self._most_users = most_users
        self._sample: Counter[str] = Counter()
        self._frequent: Counter[str] = Counter()
        for request in requests:
            self._count(request)

    @property
    def users(self) -> int:
        return min(self.rows, len(self._sample) * self.one_in)

    def is_light(self, requests: int) -> bool:
        """Whether a user who sent this many sent no more than the mean."""
        return requests * self.users <= self.rows

    def light(self) -> set[str]:
        return {user for user, count in self._sample.items() if self.is_light(count)}

    def busiest(self, most: int) -> list[str]:
        counts = self._frequent | self._sample
        return sorted(counts, key=lambda user: (-counts[user], user))[:most]

    def _count(self, request: Request) -> None:
        if not self.rows:
            self.first_at = request.at
        self.rows += 1
        self.last_at = request.at
        self.has_blocks |= bool(request.blocks)
        self.has_tiers |= bool(request.tier)
        if request.model and (request.model in self.models or len(self.models) < _MOST_MODELS):
            self.models[request.model] += 1
        self._frequent[request.user] += 1
        if len(self._frequent) > self._most_users:
            median = sorted(self._frequent.values())[self._most_users // 2]
            self._frequent = Counter({user: n - median for user, n in self._frequent.items() if n > median})
        if request.user in self._sample or self._sampled(request.user):
            self._sample[request.user] += 1
        if len(self._sample) > self._most_users:
            self.one_in *= 2
            self._sample = Counter({user: n for user, n in self._sample.items() if self._sampled(user)})

    def _sampled(self, user: str) -> bool:
        digest = hashlib.blake2b(user.encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(digest) % self.one_in == 0
