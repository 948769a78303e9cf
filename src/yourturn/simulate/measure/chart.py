"""A run over time: how many waited, how much was done, and for whom."""

from yourturn.simulate.measure.results import Curves
from yourturn.simulate.measure.timeline import Timeline

CHARTED_USERS = 7
_WAITING, _THROUGHPUT, _SERVICE = range(3)


class Chart:
    def __init__(self, busiest: list[str], expected_s: float) -> None:
        self._columns = {user: _SERVICE + i for i, user in enumerate(busiest[:CHARTED_USERS])}
        self._rest = _SERVICE + len(self._columns)
        self._timeline = Timeline(self._rest + 1, expected_s)

    def waited(self, begin: float, end: float) -> None:
        self._timeline.spread(_WAITING, begin, end, end - begin)

    def served(self, user: str, begin: float, end: float, amount: float, charge: float) -> None:
        self._timeline.spread(_THROUGHPUT, begin, end, amount)
        self._timeline.spread(self._columns.get(user, self._rest), begin, end, charge)

    def curves(self) -> Curves:
        timeline = self._timeline
        service = [timeline.rates(column) for column in range(_SERVICE, self._rest + 1)]
        return Curves(timeline.times(), timeline.rates(_WAITING), timeline.rates(_THROUGHPUT), service)
