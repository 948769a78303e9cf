"""How much each user has in the store: requests, results and files."""

from collections import Counter
from collections.abc import Callable

from yourturn.types.errors import Refused
from yourturn.types.reasons import Code, Reason
from yourturn.types.units import show_size

_RETRY_S = 60
_ADVICE = "Delete results or files that you have collected, or cancel a batch that holds them."


class Quota:
    def __init__(self, most: Callable[[], int]) -> None:
        self.used: Counter[str] = Counter()
        self._most = most

    def check(self, user: str, size: int) -> None:
        """Raises Refused unless there is room."""
        if self.used[user] + size > (most := self._most()):
            have = f"You have {show_size(self.used[user])} stored, and {show_size(size)} more would pass"
            raise Refused(Code.QUOTA, f"{have} {show_size(most)} (durable.quota). {_ADVICE}", _RETRY_S)

    def take(self, user: str, size: int) -> None:
        self.check(user, size)
        self.add(user, size)

    def add(self, user: str, size: int) -> None:
        """For what is given back, and for results, which are never refused."""
        self.used[user] += size
        if not self.used[user]:
            del self.used[user]

    def why_over(self, user: str) -> Reason | None:
        if self.used[user] <= (most := self._most()):
            return None
        have = f"You have {show_size(self.used[user])} stored, which is over {show_size(most)}"
        return Reason(Code.QUOTA, f"{have} (durable.quota). {_ADVICE}")
