"""Traces of requests or jobs for the simulator: read from a file, or generated."""

from yourturn.simulate.traces.generate import deal, example_trace
from yourturn.simulate.traces.reader import open_trace
from yourturn.simulate.traces.trace import BLOCK_TOKENS, JobTrace, Request, Trace

__all__ = ["BLOCK_TOKENS", "JobTrace", "Request", "Trace", "deal", "example_trace", "open_trace"]
