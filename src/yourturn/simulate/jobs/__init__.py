"""Job traces replayed on a model cluster."""
