"""How long it takes to find every blocker of 500 distinct pods, on a made-up cluster of 1,000 nodes."""

import random
import time

import msgspec

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit import Placement

NODES, BOUND, PENDING, APPS = 1000, 30_000, 500, 300
HOST, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
chance = random.Random(0)


def node(n):
    labels = {HOST: f"node-{n}", ZONE: f"zone-{n % 5}", "model": f"model-{n % 7}"}
    taints = [{"key": "team", "value": str(n % 3), "effect": "NoSchedule"}] * (n % 4 == 0)
    return {
        "metadata": {"name": f"node-{n}", "labels": labels},
        "spec": {"taints": taints, "unschedulable": n % 50 == 0},
        "status": {"allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110", GPU: "8"}},
    }


def pod(name, app, requests, **spec):
    metadata = {"name": name, "namespace": f"team-{app % 20}", "labels": {"app": f"app-{app}", "pod": name}}
    return {"metadata": metadata, "spec": {"containers": [{"resources": {"requests": requests}}], **spec}}


def peers(app, key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": f"app-{app}"}}}


def bound(n):
    app = chance.randrange(APPS)
    apart = {"affinity": {"podAntiAffinity": {REQUIRED: [peers(app, HOST)]}}} if app % 5 == 0 else {}
    requests = {"cpu": "2", "memory": "8Gi", GPU: int(chance.random() < 0.25)}
    return pod(f"bound-{n}", app, requests, nodeName=f"node-{n % NODES}", **apart)


def pending(n):
    app = n % APPS
    rules = [
        {"nodeSelector": {"model": f"model-{n % 7}"}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [peers(app, HOST)]}}},
        {"affinity": {"podAffinity": {REQUIRED: [peers(app, HOST)]}}},
        {"topologySpreadConstraints": [peers(app, HOST), peers(app, ZONE)]},
    ]
    requests = {"cpu": f"{2000 + 10 * n}m", "memory": f"{8000 + 30 * n}Mi", GPU: 1 + n % 8}
    return pod(f"pending-{n}", app, requests, **rules[n % 4])


def main():
    pods = [*map(bound, range(BOUND)), *map(pending, range(PENDING))]
    cluster = msgspec.convert({"nodes": [node(n) for n in range(NODES)], "pods": pods}, Cluster)
    del pods
    start = time.process_time()
    placement = Placement(cluster)
    indexed = time.process_time()
    found = sum(sum(map(len, placement.blockers(waiting).values())) for waiting in cluster.pods[BOUND:])
    done = time.process_time()
    print(f"{done - start:.2f} s of CPU, {indexed - start:.2f} s of it to index; {found:,} blockers")


if __name__ == "__main__":
    main()
