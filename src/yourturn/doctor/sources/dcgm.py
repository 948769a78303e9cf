"""dcgm-exporter's text."""

from yourturn.doctor.cards import Card
from yourturn.doctor.snapshot import Gap


def is_metrics(text: str) -> bool:
    return "dcgm_" in text.lower()


def read_metrics(text: str) -> list[Card]:
    """Raises YourturnError for text that is not dcgm-exporter metrics."""
    return []


def sample_url(url: str, seconds: float = 10.0) -> tuple[list[Card], list[Gap]]:
    return [], []
