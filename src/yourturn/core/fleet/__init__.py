"""Managed engines: when a model gets a replica from the pool of cards, and when it gives one back."""
