"""A range query."""

from yourturn.doctor.cards import Card
from yourturn.doctor.snapshot import Gap


def read_prometheus(url: str, seconds: float = 3600.0) -> tuple[list[Card], list[Gap]]:
    return [], []
