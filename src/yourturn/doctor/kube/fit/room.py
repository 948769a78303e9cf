"""The filters for what pods use up on a node: resources, the pod count and host ports."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from yourturn.doctor.kube.fit.blockers import PortTaken, Short
from yourturn.doctor.kube.fit.index import Index
from yourturn.doctor.kube.fit.verdict import Verdict
from yourturn.doctor.kube.places import Node
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.quantities import amounts
from yourturn.doctor.kube.requests import effective_requests

_ANY_ADDRESS = "0.0.0.0"
_USUAL_PODS = 110


class Room:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.allocatable = {name: _allocatable(node) for name, node in index.nodes.items()}
        self.free = {name: dict(offered) for name, offered in self.allocatable.items()}
        self._ports: dict[tuple[int, str], list[tuple[str, Pod]]] = defaultdict(list)
        for pod in index.bound:
            free = self.free[pod.spec.node_name]
            for resource, count in _needs(pod).items():
                free[resource] = max(0, free.get(resource, 0) - count)
            for port, address in _host_ports(pod):
                self._ports[port].append((address, pod))
        self._columns: dict[str, list[tuple[str, int, int]]] = {}

    def check(self, pod: Pod, verdict: Verdict, by_dra: Container[str]) -> None:
        """A resource in `by_dra` is left to the DRA filter on the nodes that have no device plugin for it."""
        ahead = self._index.nominated_before(pod)
        self._check_ports(pod, ahead, verdict)
        promised: dict[str, Counter[str]] = defaultdict(Counter)
        for other in ahead:
            for resource, count in _needs(other).items():
                promised[resource][other.status.nominated_node_name] += count
        for resource, wanted in _needs(pod).items():
            kept, has_other_source = dict(promised[resource]), resource in by_dra
            for name, free, total in self._column(resource):
                held = kept.get(name, 0)
                if wanted + held > free and (total or not has_other_source):
                    left = max(0, free - held) if held else free
                    verdict.nodes[name].append(Short(resource, wanted, left, total, held))

    def _column(self, resource: str) -> list[tuple[str, int, int]]:
        if resource not in self._columns:
            self._columns[resource] = [
                (name, free.get(resource, 0), self.allocatable[name].get(resource, 0))
                for name, free in self.free.items()
            ]
        return self._columns[resource]

    def _check_ports(self, pod: Pod, ahead: list[Pod], verdict: Verdict) -> None:
        for port, address in _host_ports(pod):
            promised = [(at, other) for other in ahead for theirs, at in _host_ports(other) if theirs == port]
            users = {
                other.spec.node_name or other.status.nominated_node_name: other
                for at, other in (*promised, *self._ports.get(port, ()))
                if at == address or _ANY_ADDRESS in (at, address)
            }
            verdict.block((name, PortTaken(*port, other)) for name, other in users.items())


def _allocatable(node: Node) -> dict[str, int]:
    """Every kubelet tells its pod count. A dump that was trimmed of it gets the kubelet's default."""
    offered = amounts(node.status.allocatable or node.status.capacity)
    return {"pods": _USUAL_PODS} | offered if offered else offered


def _needs(pod: Pod) -> dict[str, int]:
    return effective_requests(pod) | {"pods": 1}


def _host_ports(pod: Pod) -> Iterator[tuple[tuple[int, str], str]]:
    sidecars = [container for container in pod.spec.init_containers if container.restart_policy == "Always"]
    for container in sidecars + pod.spec.containers:
        for port in container.ports:
            if number := port.host_port or (port.container_port if pod.spec.host_network else 0):
                yield (number, port.protocol or "TCP"), port.host_ip or _ANY_ADDRESS
