"""Wiring, authentication, /api/v1 and metrics. Start reading at `server`."""
