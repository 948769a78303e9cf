"""The orders in which a line can be served."""

from yourturn.core.policies.base import Ahead, Context, Overtaker, Policy
from yourturn.core.policies.fair import Fair
from yourturn.core.policies.keyed import Deadline, Fifo, Keyed, Shortest
from yourturn.core.policies.round_robin import RoundRobin
from yourturn.core.policies.score import Score

POLICIES: dict[str, type[Policy]] = {
    "fair": Fair,
    "round-robin": RoundRobin,
    "fifo": Fifo,
    "shortest": Shortest,
    "deadline": Deadline,
    "score": Score,
}

__all__ = ["POLICIES", "Ahead", "Context", "Keyed", "Overtaker", "Policy", "Score"]
