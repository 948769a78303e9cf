"""The fixed split that the pool is compared with: how many replicas, and which cards they leave."""

import math
from collections import Counter
from collections.abc import Iterable

from yourturn.core.costs import weigh
from yourturn.core.jobs.job import Needs, Node
from yourturn.simulate.call import Call
from yourturn.simulate.direct import play_direct
from yourturn.simulate.engine import EngineSpec
from yourturn.simulate.jobs.machines import Cluster
from yourturn.simulate.workload import Workload

PEAK_S = 600.0
FULLEST = 0.9


def flat_out_s(calls: Iterable[Call], spec: EngineSpec) -> float:
    """How long one replica takes over these, if it never lacks work."""
    flood = [Call(0.0, call.user, call.tokens_in, call.tokens_out, blocks=call.blocks) for call in calls]
    play_direct(flood, spec)
    return max((call.ended_at or 0.0 for call in flood), default=0.0)


def replicas_for_peak(workload: Workload, spec: EngineSpec) -> int:
    """The fewest that the busiest ten minutes keep at most 90% busy."""
    first_at, work = workload.census.first_at, Counter[float]()
    for call in workload.calls():
        work[(call.at - first_at) // PEAK_S] += round(weigh(call.tokens_in, call.tokens_out))
    ((busiest, _),) = work.most_common(1)
    peak = (call for call in workload.calls() if (call.at - first_at) // PEAK_S == busiest)
    span_s = min(PEAK_S, max(60.0, workload.census.last_at - first_at))
    return max(1, math.ceil(flat_out_s(peak, spec) / span_s / FULLEST))


def room_for(cluster: Cluster, needs: Needs) -> int:
    """How many such replicas the cluster holds."""
    return cluster.nodes * _to_a_node(cluster, needs)


def nodes_left(cluster: Cluster, needs: Needs, replicas: int) -> list[Node]:
    """The replicas fill one node after another, and keep their cards to themselves."""
    nodes, most = [], _to_a_node(cluster, needs)
    for node in cluster.all_nodes():
        here = min(replicas, most)
        replicas -= here
        if cards := node.cards[math.ceil(here / _to_a_card(cluster, needs)) * needs.gpus :]:
            nodes.append(node._replace(cards=cards))
    return nodes


def _to_a_card(cluster: Cluster, needs: Needs) -> int:
    return cluster.memory_mib // needs.vram_mib if needs.vram_mib else 1


def _to_a_node(cluster: Cluster, needs: Needs) -> int:
    return cluster.gpus // needs.gpus * _to_a_card(cluster, needs)
