"""Where pods fit, against the real kube-scheduler.

A second scheduler runs its usual filters, then shows the nodes that passed to an extender, which notes them
and refuses them all. So each pod's whole feasible set is seen, and nothing is bound to change the cluster.
"""

import json
import os
import re
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest

from testbed.engines import CACHE, child
from tests.real.random_cluster import NAMESPACES, RandomCluster
from yourturn.doctor.kube.fit import Placement
from yourturn.doctor.kube.fit import blockers as b
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.sources.live import read_cluster

FIRST_SEED = int(os.environ.get("FIT_SEED", "0"))
CLUSTERS, PODS_EACH = 4, 75
SCHEDULER = "witness"
# In the scheduler's order, with its words for each.
FILTERS = {
    "were unschedulable": (b.Cordoned,),
    "untolerated taint": (b.Untolerated,),
    "node affinity/selector": (b.WrongLabel, b.WrongNodeAffinity),
    "free ports": (b.PortTaken,),
    "Insufficient|Too many pods": (b.Short,),
    "ReadWriteOncePod": (b.UnusableVolume,),
    "Volume's node affinity|volumes to bind|volume zone": (b.VolumeElsewhere,),
    "topology spread": (b.Skewed,),
    "affinity rules": (b.NoCompanion, b.Repelled),
    "allocate all claims|resourceclaim not available": (b.DevicesElsewhere, b.ShortOfDevices),
}


@contextmanager
def witness(kube, folder):
    """Yields the nodes that pass the filters, by pod."""
    feasible = defaultdict(set)

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            feasible[asked["Pod"]["metadata"]["name"]].update(asked["NodeNames"])
            self.send_response(200)
            self.end_headers()
            refusals = dict.fromkeys(asked["NodeNames"], "feasible")
            self.wfile.write(json.dumps({"NodeNames": [], "FailedAndUnresolvableNodes": refusals}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Extender) as server:
        extender = {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(kube.kubeconfig), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": SCHEDULER}],
            "extenders": [extender | {"nodeCacheCapable": True, "httpTimeout": "30s"}],
        }
        (folder / "scheduler.json").write_text(json.dumps(config))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with child(
                CACHE / "k8s/bin/kube-scheduler", "--config", folder / "scheduler.json", "--secure-port=0"
            ):
                yield feasible
        finally:
            server.shutdown()


def build(kube, world, waiting):
    kube.clear()
    for name, labels in NAMESPACES.items():
        kube.namespace(name, labels)
    kube.create_many(world.classes + world.nodes + world.volumes)
    kube.create_many(world.claims + world.devices)
    kube.create_many(world.residents + waiting)
    for leaving in world.residents[:2]:  # With no kubelet, they stay Terminating.
        kube.http.delete("/api/v1/namespaces/{namespace}/pods/{name}".format(**leaving["metadata"]))

    def settled():
        claims = [c for c in kube.items("PersistentVolumeClaim") if c["spec"].get("volumeName")]
        return all(
            item["status"]["phase"] != "Pending" for item in claims + kube.items("PersistentVolume")
        ) and all(
            len(pod["status"].get("resourceClaimStatuses", []))
            == sum("resourceClaimTemplateName" in claim for claim in pod["spec"].get("resourceClaims", []))
            for pod in kube.items("Pod")
        )

    kube.until(settled)


def refusals(kube):
    """What the scheduler said of each pod, once it has tried all that it will."""
    said, claims = (
        {},
        {(c["metadata"]["namespace"], c["metadata"]["name"]) for c in kube.items("ResourceClaim")},
    )
    for pod in kube.items("Pod"):
        meta, spec = pod["metadata"], pod["spec"]
        named = {claim.get("resourceClaimName") for claim in spec.get("resourceClaims", [])} - {None}
        if any((meta["namespace"], name) not in claims for name in named):
            said[meta["name"]] = "never queued, for want of a claim"
        elif spec["schedulerName"] == SCHEDULER:
            said[meta["name"]] = "".join(c["message"] for c in pod["status"].get("conditions", []))
    return all(said.values()) and said


def counted_by_scheduler(message):
    """Nodes by their first failing filter. None where a pre-filter ruled nodes out instead."""
    reasons = re.findall(r"[:,] (\d+) ([^,.]+(?:\.com/gpu)?)", message.partition("preemption:")[0])
    if not reasons or "satisfy plugin" in message:
        return None
    counts = Counter()
    for count, reason in reasons:
        counts[next((words for words in FILTERS if re.search(words, reason)), reason)] += int(count)
    return counts


def counted_by_doctor(verdict):
    counts = Counter()
    for blockers in verdict.nodes.values():
        failed = {words: sum(isinstance(x, kinds) for x in blockers) for words, kinds in FILTERS.items()}
        first = next((words for words in failed if failed[words]), "feasible")
        counts[first] += failed[first] if "Insufficient" in first else 1
    return counts


def same_counts(ours, theirs):
    """The volume filter may give two reasons for one node."""
    volumes = next(words for words in FILTERS if "volume zone" in words)
    close = ours[volumes] <= theirs[volumes] <= 2 * ours[volumes]
    return close and {**ours, volumes: 0} == {**theirs, volumes: 0}


@pytest.mark.timeout(400)
def test_every_pod_fits_on_just_the_nodes_that_the_real_scheduler_allows(kube, tmp_path):
    tally, alone, wrong = Counter(), Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + CLUSTERS):
        world = RandomCluster(seed, SCHEDULER)
        manifests = [world.waiting(f"waiting-{n}") for n in range(PODS_EACH)]
        build(kube, world, manifests)
        cluster, _ = read_cluster(kube.kubeconfig, None)
        with witness(kube, tmp_path) as feasible:
            said = kube.until(lambda: refusals(kube), timeout_s=90)
        placement, pods = Placement(cluster), {pod.metadata.name: pod for pod in cluster.pods}
        for manifest in manifests:
            name = manifest["metadata"]["name"]
            verdict = placement.verdict(pods[name])
            as_template = placement.verdict(msgspec.json.decode(json.dumps(manifest), type=Pod))
            counts = counted_by_scheduler(said[name])
            if (
                not set(verdict.fits) == set(as_template.fits) == feasible[name]
                or verdict.unknown
                or (counts and not same_counts(counted_by_doctor(verdict), counts))
            ):
                ours = {node: [x.message for x in blockers] for node, blockers in verdict.nodes.items()}
                wrong.append((seed, name, said[name], sorted(feasible[name]), ours, verdict.unknown))
            tally.update(["fits" if verdict.fits else "refused", "counted" if counts else "not counted"])
            tally["pairs"] += len(verdict.nodes)
            alone.update(
                type(blockers[0]).__name__ for blockers in verdict.nodes.values() if len(blockers) == 1
            )
    print(dict(tally), dict(alone))
    assert not wrong, "\n".join(map(str, wrong))
    assert min(tally["fits"], tally["refused"]) >= 75
    # Each filter was all that kept some pod off some node, so the agreement rests on each.
    assert set(alone) >= {kind.__name__ for kinds in FILTERS.values() for kind in kinds}
