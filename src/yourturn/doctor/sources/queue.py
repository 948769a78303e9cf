"""Our own queue."""

from yourturn.doctor.cards import Card
from yourturn.doctor.snapshot import Gap, OwnQueue


def read_queue(
    url: str | None = None, key: str | None = None
) -> tuple[OwnQueue | None, list[Card], list[Gap]]:
    return None, [], []
