"""What a pod takes from its node."""

from yourturn.doctor.kube.pods import Container, ContainerStatus, Pod
from yourturn.doctor.kube.quantities import amounts


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def holds_resources(pod: Pod) -> bool:
    """A bound pod holds what it asked for until it ends, even while it is Pending or Terminating."""
    return bool(pod.spec.node_name) and not is_finished(pod)


def effective_requests(pod: Pod) -> dict[str, int]:
    """The most that the pod needs at any moment: CPU in millicores, bytes, or a count. Zeros are left out.

    The API server's defaults are applied, so a template gives the same answer as its pods.
    """
    spec = pod.spec
    statuses = {s.name: s for s in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    total: dict[str, int] = {}
    starting: dict[str, int] = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            _add(total, _while_resizing(pod, container, statuses.get(container.name)))
        else:
            _raise_to(starting, _add(container_requests(container), total))
    for container in spec.containers:
        _add(total, _while_resizing(pod, container, statuses.get(container.name)))
    _raise_to(total, starting)
    if spec.resources:
        # A pod's limit stands in for its request only where no container names one, but huge pages always.
        limits = {r: q for r, q in spec.resources.limits.items() if r not in total or _is_huge_pages(r)}
        whole = amounts(limits | spec.resources.requests)
        total |= {r: count for r, count in whole.items() if r in ("cpu", "memory") or _is_huge_pages(r)}
    if spec.overhead:
        _add(total, amounts(spec.overhead))
    return {resource: count for resource, count in total.items() if count}


def container_requests(container: Container) -> dict[str, int]:
    resources = container.resources
    return amounts(resources.limits | resources.requests) if resources else {}


def _while_resizing(pod: Pod, container: Container, status: ContainerStatus | None) -> dict[str, int]:
    """Both the old size and the new are held, unless the kubelet has refused the new one."""
    wanted = container_requests(container)
    if status is None or status.resources is None:
        return wanted
    held = _raise_to(amounts(status.resources.requests), amounts(status.allocated_resources))
    refused = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in pod.status.conditions)
    return held if refused else _raise_to(held, wanted)


def _is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def _add(total: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    for resource, count in more.items():
        total[resource] = total.get(resource, 0) + count
    return total


def _raise_to(total: dict[str, int], floor: dict[str, int]) -> dict[str, int]:
    for resource, count in floor.items():
        total[resource] = max(total.get(resource, 0), count)
    return total
