"""Output lengths for the requests of an export that did not finish. They were demand too."""

from collections import Counter
from collections.abc import Iterator

from yourturn.simulate.traces.mistakes import Mistake
from yourturn.types.units import counted

UNKNOWN = -1


class Outputs:
    def __init__(self) -> None:
        self._tokens: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._unknown = 0
        self._mean = 0

    def record(self, user: str, tokens: int, *, is_done: bool) -> int:
        """`tokens` if that is the whole output, else `UNKNOWN`."""
        if tokens == UNKNOWN or not is_done:
            self._unknown += 1
            return UNKNOWN
        self._tokens[user] += tokens
        self._done[user] += 1
        return tokens

    def finish(self) -> None:
        if self._done:
            self._mean = round(self._tokens.total() / self._done.total())
        elif self._unknown:
            raise Mistake("no request is done, so no output length is known. Export a longer history.")

    def guess(self, user: str) -> int:
        return round(self._tokens[user] / self._done[user]) if user in self._done else self._mean

    def notes(self) -> Iterator[str]:
        if self._unknown:
            yield (
                f"For {counted(self._unknown, 'request')} with no finished output on record, the input is an "
                "estimate and the output is the mean of that user's finished requests, or else of everyone's."
            )
