"""Prometheus metrics: `counts` of what has ended, and the state of `requests` and of the `pool` at a scrape.

No label holds a name that a caller chose, so the series are bounded. Each is there from the start, at 0,
since Prometheus cannot see the rise of a counter that first appears at 1.
"""

from yourturn.server.metrics.counts import Metrics

__all__ = ["Metrics"]
