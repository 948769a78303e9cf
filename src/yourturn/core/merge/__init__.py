"""Dynamic batching: which waiting requests share one call to an engine, and when it goes."""
