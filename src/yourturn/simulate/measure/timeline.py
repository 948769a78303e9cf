"""Rates over time. Buckets double in width whenever the run outgrows them."""

from itertools import accumulate

_BUCKETS = 128


class Timeline:
    """Several columns on one axis. Amounts may come in any order, and each costs O(1)."""

    def __init__(self, columns: int, expected_s: float) -> None:
        self.width_s = max(0.01, 2 * expected_s / _BUCKETS)
        self._end = 0.0
        self._amounts = [[0.0] * _BUCKETS for _ in range(columns)]
        self._steps = [[0.0] * _BUCKETS for _ in range(columns)]  # Changes of rate, for whole buckets.

    def spread(self, column: int, begin: float, end: float, amount: float) -> None:
        """Share an amount evenly over that time."""
        if end > self._end:
            self._end = end
            while int(end / self.width_s) >= _BUCKETS:
                self._widen()
        width, amounts = self.width_s, self._amounts[column]
        first, last = int(begin / width), int(end / width)
        if first == last:
            amounts[first] += amount
            return
        rate = amount / (end - begin)
        amounts[first] += rate * ((first + 1) * width - begin)
        amounts[last] += rate * (end - last * width)
        self._steps[column][first + 1] += rate
        self._steps[column][last] -= rate

    def times(self) -> list[float]:
        """The middle of each bucket."""
        return [round((i + 0.5) * self.width_s, 3) for i in range(int(self._end / self.width_s) + 1)]

    def rates(self, column: int) -> list[float]:
        totals = self._totals(column)[: len(self.times())]
        return [max(0.0, round(total / self.width_s, 3)) for total in totals]

    def _totals(self, column: int) -> list[float]:
        rates = accumulate(self._steps[column])
        return [
            amount + rate * self.width_s for amount, rate in zip(self._amounts[column], rates, strict=True)
        ]

    def _widen(self) -> None:
        for column in range(len(self._amounts)):
            totals = self._totals(column)
            pairs = [totals[i] + totals[i + 1] for i in range(0, _BUCKETS, 2)]
            self._amounts[column] = pairs + [0.0] * (_BUCKETS // 2)
            self._steps[column] = [0.0] * _BUCKETS
        self.width_s *= 2
