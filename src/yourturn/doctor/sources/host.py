"""This host."""

from yourturn.doctor.cards import Card
from yourturn.doctor.snapshot import Gap


def read_host(seconds: float = 10.0) -> tuple[list[Card], list[Gap]]:
    return [], []
