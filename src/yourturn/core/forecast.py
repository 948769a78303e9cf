"""Turning an expected wait into a range, by how earlier forecasts came out."""

from collections import deque

from yourturn.types.tickets import Forecast

_FIRST_MARGIN = 1.4
_FIRST_LEAST = 0.5
_ENOUGH = 20
_WORTH_SCORING_S = 0.5  # Shorter forecasts are mostly noise, and nobody plans by them.


class Calibration:
    def __init__(self) -> None:
        self._ratios: deque[float] = deque(maxlen=200)  # Actual wait over expected.
        self.held: deque[bool] = deque(maxlen=200)  # Whether each ended within its eta_max.
        self._least, self._margin = _FIRST_LEAST, _FIRST_MARGIN

    def forecast(self, position: int, eta_s: float | None) -> Forecast:
        if eta_s is None:
            return Forecast(position, None, None)
        return Forecast(position, round(eta_s, 2), round(eta_s * self._margin, 2))

    def at_least(self, eta_s: float) -> float:
        return eta_s * self._least

    def score(self, promise: Forecast, waited_s: float) -> None:
        if promise.eta_s is None or promise.eta_max_s is None or promise.eta_s < _WORTH_SCORING_S:
            return
        self.held.append(waited_s <= promise.eta_max_s)
        self._ratios.append(waited_s / promise.eta_s)
        if len(self._ratios) >= _ENOUGH:
            ratios = sorted(self._ratios)
            self._least = min(1.0, ratios[len(ratios) // 20])
            self._margin = max(1.0, ratios[int(0.9 * len(ratios))])
