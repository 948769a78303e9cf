"""The requests to play: a trace, as the flags have changed it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from yourturn.simulate.call import Call
from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.measure.census import Census
from yourturn.simulate.traces import Request, Trace, deal, example_trace
from yourturn.types.errors import ConfigError

T = TypeVar("T")
Watcher = Callable[[float], None]  # Told the fraction done.

_EXAMPLE_LOAD = 1.25  # Of one replica's capacity.
_EXAMPLE_S = 300.0
_EXAMPLE_ROWS = (300, 12_000)
_WATCH_EVERY = 200


class Workload:
    def __init__(
        self,
        trace: Trace,
        *,
        model: str | None = None,
        users: int | None = None,
        speed: float = 1.0,
        watcher: Watcher | None = None,
    ) -> None:
        self.trace, self.speed = trace, speed
        self._model, self._users = model, users
        self.census = Census(self._requests(watcher))
        if not self.census.rows:
            known = ", ".join(map(repr, Census(trace).models))
            has = f"It has {known}." if known else "It names no models."
            raise ConfigError(f"--model: {trace.name} has no requests for {model!r}. {has}")

    def calls(self, watcher: Watcher | None = None) -> Iterator[Call]:
        for number, r in enumerate(self._requests(watcher)):
            yield Call(
                r.at,
                r.user,
                r.tokens_in,
                r.tokens_out,
                r.streams,
                tier=r.tier,
                max_wait_s=r.max_wait_s,
                blocks=r.blocks,
                number=number,
            )

    def notes(self) -> Iterator[str]:
        census = self.census
        yield from self.trace.notes
        if self._model:
            yield f"Only the {census.rows:,} requests for {self._model} were played, of {self.trace.rows:,}."
        elif len(census.models) > 1:
            some = ", ".join(f"{model} ({count:,})" for model, count in census.models.most_common(5))
            more = " and more" if len(census.models) > 5 else ""
            yield f"The trace mixes models: {some}{more}. All ran on the same engine; --model picks one."
        if self._users:
            yield f"The requests were then dealt among {self._users:,} made-up users of uneven activity."
        elif census.users == 1:
            yield "With one user there is nobody to be fair to. --users 20 deals the requests among twenty."
        if self.speed != 1:
            yield f"Requests arrive at {self.speed:g} x the recorded rate."
        if census.one_in > 1:
            yield f"The number of users and the light users' waits come from 1 user in {census.one_in}."

    def _requests(self, watcher: Watcher | None) -> Iterable[Request]:
        requests = watched(self.trace, self.trace.rows, watcher)
        if self._model:
            requests = (request for request in requests if request.model == self._model)
        if self._users:
            requests = deal(requests, self._users, 0)
        if self.speed != 1:
            requests = (request._replace(at=request.at / self.speed) for request in requests)
        return requests


def watched(items: Iterable[T], total: int, watcher: Watcher | None) -> Iterator[T]:
    for done, item in enumerate(items):
        if watcher and done % _WATCH_EVERY == 0:
            watcher(done / total)
        yield item


def overloading_example(spec: EngineSpec) -> Trace:
    """Generated traffic, somewhat more than one such engine can serve."""
    sample = example_trace(0, requests_per_s=4000, duration_s=1)
    flood = [Call(0.0, request.user, request.tokens_in, request.tokens_out) for request in sample]
    play_direct(flood, spec)
    ends = [call.ended_at for call in flood if call.ended_at]
    rate = _EXAMPLE_LOAD * len(ends) / max(ends) if ends else 1.0
    fewest, most = _EXAMPLE_ROWS
    return example_trace(0, requests_per_s=rate, duration_s=min(most, max(fewest, rate * _EXAMPLE_S)) / rate)
