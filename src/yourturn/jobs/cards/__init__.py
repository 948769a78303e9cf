"""The cards that jobs run on: which there are, and whether each is free."""

from yourturn.jobs.cards.watch import CardWatch

__all__ = ["CardWatch"]
