"""The orders in which a line can be served."""

from yourturn.core.policies.base import Ahead, Policy
from yourturn.core.policies.fair import Fair
from yourturn.core.policies.fifo import Fifo
from yourturn.core.policies.round_robin import RoundRobin

POLICIES: dict[str, type[Policy]] = {"fair": Fair, "round-robin": RoundRobin, "fifo": Fifo}

__all__ = ["POLICIES", "Ahead", "Policy"]
