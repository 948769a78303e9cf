"""Saved nvidia-smi -q -x."""

from yourturn.doctor.cards import Card


def is_smi(text: str) -> bool:
    return "<nvidia_smi_log" in text


def read_smi(text: str) -> list[Card]:
    """Raises YourturnError for text that cannot be read."""
    return []
