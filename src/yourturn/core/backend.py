"""A backend, as the scheduler knows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from yourturn.core.ticket import Ticket
from yourturn.core.window import Window
from yourturn.types.status import BackendState


@dataclass(frozen=True, slots=True)
class Offer:
    """What a backend serves."""

    names: Mapping[str, str] = field(default_factory=dict)  # Each name it answers to, and that name's model.
    apis: frozenset[str] = frozenset({"openai"})
    ignores_name: bool = False  # It runs its one model whatever name it is given.
    ignores_case: bool = False  # Then `names` are in lower case.
    slots: int | None = None

    def model_for(self, name: str | None) -> str | None:
        return self.names.get((name or "").lower() if self.ignores_case else name or "")

    @property
    def models(self) -> list[str]:
        """Empty when the backend does not say, in which case it is trusted with any name."""
        return sorted(set(self.names.values()))


@dataclass(slots=True, eq=False)
class Backend:
    url: str
    window: Window
    state: BackendState = BackendState.DOWN
    offer: Offer | None = None  # None until it has first answered. Kept while it is down.
    detail: str | None = None  # Why it is not ready.
    doubted: bool = False
    paused_until: float = 0.0
    last_sent: int = 0

    def admits(self, ticket: Ticket, now: float) -> bool:
        if self.state is not BackendState.READY or self.doubted or now < self.paused_until:
            return False
        return self.window.admits(ticket, now)
