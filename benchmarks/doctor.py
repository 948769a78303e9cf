"""`yourturn doctor --from` on a generated cluster of 1,000 nodes and 30,000 pods, 500 of them pending.

    python -m benchmarks.doctor [json|yaml|utf16]...

Pods have what kubectl prints of real ones: environment, mounts, probes, conditions and statuses.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from pathlib import Path

import yaml

NODES, PODS, PENDING = 1000, 30_000, 500
LIMIT_S, LIMIT_BYTES = 15, 2e9
GPU, WHEN = "nvidia.com/gpu", "2026-01-05T10:00:00Z"
MODELS = ["NVIDIA-H100-80GB-HBM3", "NVIDIA-A100-SXM4-40GB", "NVIDIA-L4"]
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def meta(name, chance, **more):
    uid = str(uuid.UUID(int=chance.getrandbits(128)))
    return {"creationTimestamp": WHEN, "name": name, "resourceVersion": "81234567", "uid": uid, **more}


def conditions(*types):
    return [{"lastProbeTime": None, "lastTransitionTime": WHEN, "status": "True", "type": t} for t in types]


def node(index, chance):
    name = f"node-{index}"
    labels = {HOST: name, ZONE: f"zone-{index % 4}", f"{GPU}.product": MODELS[index % 3], f"{GPU}.count": "8"}
    labels |= {f"feature.node.kubernetes.io/cpu-cpuid.F{n}": "true" for n in range(60)}
    amounts = {"cpu": "96", "memory": "1056486076Ki", "pods": "110", GPU: "8"}
    images = [{"names": [f"example.com/image-{n}@sha256:{'a' * 64}"], "sizeBytes": 10**9} for n in range(30)]
    taints = [{"effect": "NoSchedule", "key": "dedicated", "value": "research"}] if index % 10 == 0 else []
    status = {
        "allocatable": amounts,
        "capacity": amounts,
        "conditions": conditions("Ready"),
        "images": images,
    }
    metadata = meta(name, chance, labels=labels)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": taints},
        "status": status,
    }


def container(name, gpus, cpu):
    amounts = {"cpu": cpu, "memory": "8Gi"} | ({GPU: str(gpus)} if gpus else {})
    probe = {"failureThreshold": 3, "httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    return {
        "args": ["--config=/etc/app/config.yaml", "--log-level=info"],
        "env": [{"name": f"SETTING_{n}", "value": f"some-value-{n}"} for n in range(10)],
        "image": "example.com/team/app:1.2.3",
        "imagePullPolicy": "IfNotPresent",
        "livenessProbe": probe,
        "name": name,
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": probe,
        "resources": {"limits": amounts, "requests": amounts},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [
            {"mountPath": f"/mnt/{n}", "name": f"volume-{n}", "readOnly": True} for n in range(3)
        ],
    }


def pod(index, chance):
    pending, app = index >= PODS - PENDING, f"app-{index % 3000}"
    gpus = chance.choice([2, 4, 8, 16]) if pending else int(index < 7 * NODES)
    mine = {"matchLabels": {"app": app}}
    sources = [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]
    tolerated = [f"node.kubernetes.io/{state}" for state in ("not-ready", "unreachable")]
    spec = {
        "containers": [container("main", gpus, f"{1000 + index % 500}m"), container("proxy", 0, "100m")],
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "serviceAccountName": "default",
        "tolerations": [{"effect": "NoExecute", "key": key, "operator": "Exists"} for key in tolerated],
        "volumes": [{"name": f"volume-{n}", "projected": {"sources": sources}} for n in range(3)],
    }
    if index % 10 == 0:
        term = {"labelSelector": mine, "topologyKey": HOST}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    if pending:
        spec["nodeSelector"] = {f"{GPU}.product": chance.choice(MODELS)} if index % 2 else {}
        spread = {
            "labelSelector": mine,
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
        }
        spec["topologySpreadConstraints"] = [spread] if index % 5 == 0 else []
        refused = {"reason": "Unschedulable", "status": "False", "type": "PodScheduled"}
        status = {"conditions": [refused], "phase": "Pending"}
    else:
        spec["nodeName"] = f"node-{index % NODES}"
        running = {"containerID": f"containerd://{'c' * 64}", "imageID": f"example.com/app@sha256:{'d' * 64}"}
        running |= {"ready": True, "restartCount": 0, "state": {"running": {"startedAt": WHEN}}}
        status = {
            "conditions": conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
            "containerStatuses": [
                running | {k: c[k] for k in ("name", "resources")} for c in spec["containers"]
            ],
            "phase": "Running",
            "startTime": WHEN,
        }
    owner = {"apiVersion": "apps/v1", "controller": True, "kind": "ReplicaSet", "name": app, "uid": app}
    metadata = meta(f"{app}-{index}", chance, namespace=f"team-{index % 50}", ownerReferences=[owner])
    metadata |= {
        "annotations": {"example.com/note": "Überwacht ✓"},
        "labels": {"app": app, "tier": "backend"},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


class Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write(path, form):
    chance = random.Random(0)
    items = (make(index, chance) for make, count in ((node, NODES), (pod, PODS)) for index in range(count))
    with path.open("w", encoding="utf-16" if form == "utf16" else "utf-8") as file:
        if form == "yaml":
            file.write("apiVersion: v1\nitems:\n")
            file.writelines(yaml.dump([item], Dumper=Dumper, allow_unicode=True) for item in items)
            file.write("kind: List\n")
            return
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        for index, item in enumerate(items):
            text = textwrap.indent(json.dumps(item, indent=4, ensure_ascii=False), " " * 8)
            file.write(f"{',' if index else ''}\n{text}")
        file.write('\n    ],\n    "kind": "List"\n}\n')


def measure(path):
    began = time.monotonic()
    command = [sys.executable, "-m", "yourturn", "doctor", "--from", path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds, cpu_s, peak = time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    found = len(json.loads(output)["workloads"])
    print(
        f"{path.name}: {path.stat().st_size / 1e6:.0f} MB, {found} workloads explained in {seconds:.1f} s "
        f"({cpu_s:.1f} s of CPU) and {peak / 1e9:.2f} GB"
    )
    return found == PENDING and seconds < LIMIT_S and peak < LIMIT_BYTES


def main(forms):
    passed = True
    for form in forms:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, f"cluster.{form}"), form)
            passed &= measure(path)
    sys.exit(not passed)


if __name__ == "__main__":
    main(sys.argv[1:] or ["json", "yaml"])
