"""Requests that outlive their connection and the server. Start at `queue.py`."""
