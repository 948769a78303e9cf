"""Requests and jobs replayed together on one pool of cards, against a fixed split of them."""
