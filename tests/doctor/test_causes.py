import copy
import json
import shlex

import msgspec
import pytest

from testbed.k8s_objects import (
    GPU,
    GPU_TAINT,
    HOST,
    container,
    controller,
    job,
    mounting,
    node,
    pod,
    quota,
    thing,
)
from testbed.k8s_scenarios import BUSY, CASES, PREEMPTOR, REQUIRED, STAGES
from yourturn.doctor.cards import Card, Sample, Tenant
from yourturn.doctor.kube.causes import waiting_workloads
from yourturn.doctor.kube.causes.commands import command
from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.gpus import is_gpu, node_gpus
from yourturn.doctor.kube.places import Node
from yourturn.doctor.report import Change
from yourturn.doctor.snapshot import Snapshot

FIELDS = {
    "ResourceQuota": "quotas",
    "PersistentVolumeClaim": "volumeClaims",
    "PersistentVolume": "volumes",
    "DeviceClass": "deviceClasses",
    "Workload": "kueueWorkloads",
}
SHARED_T4 = node("n", 4, "Tesla-T4-SHARED", {f"{GPU}.count": "1", f"{GPU}.replicas": "4"})


def diagnose(*objects, cards=(), unseen=()):
    lists = {field: [] for field in Cluster.__struct_encode_fields__}
    for item in objects:
        kind = item["kind"]
        lists.setdefault(FIELDS.get(kind, f"{kind[0].lower()}{kind[1:]}s"), []).append(item)
    cluster = msgspec.json.decode(json.dumps(lists | dict.fromkeys(unseen)), type=Cluster)
    return {found.name: found for found in waiting_workloads(Snapshot(cluster=cluster, cards=list(cards)))}


def card(holder, *utilization, used_mib=1024):
    tenants = [Tenant(kind="Pod", namespace="default", name=holder)]
    samples = [Sample(30 * at, percent, used_mib) for at, percent in enumerate(utilization)]
    return Card(id="GPU-0", node="n", memory_total_mib=15360, tenants=tenants, samples=samples)


def owned(item, kind, name):
    item["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return item


def revision(name, suffix, *size, **extra):
    made = pod(f"{name}-{suffix}", *size, labels={"pod-template-hash": suffix}, **extra)
    return owned(made, "ReplicaSet", f"{name}-{suffix}")


def crashing(message="", reason="Error"):
    last = {"terminated": {"exitCode": 1, "reason": reason, "message": message}}
    status = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last}
    return pod("waiter", nodeName="n") | {"status": {"phase": "Running", "containerStatuses": [status]}}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_true_cause_is_named_with_its_numbers(case):
    (found,) = diagnose(*case.objects).values()
    assert (found.name, found.cause, found.causes[0]) == ("waiter", case.cause, case.cause)
    assert [word for word in case.words if word not in f"{found.message} {found.fix}"] == []
    assert found.commands or not case.mended


def test_every_pod_and_job_of_a_busy_cluster_has_its_cause_at_each_stage():
    named = {item["metadata"]["name"]: item for item in copy.deepcopy([*BUSY, PREEMPTOR])}
    preemptor = named.pop("preemptor")

    def causes():
        return {name: found.cause for name, found in diagnose(*named.values()).items()}

    assert causes() == STAGES["initial"]
    for name, place in (("finishes", "a100-1"), ("resuspended", "a100-2")):
        named[name]["spec"]["suspend"] = False
        named[f"{name}-0"] = owned(pod(f"{name}-0", nodeName=place), "Job", name)
    assert causes() == STAGES["resumed"]
    named["finishes-0"]["status"], named["finishes"]["status"] = {"phase": "Succeeded"}, {"succeeded": 1}
    named["resuspended"]["spec"]["suspend"] = True
    for name in ("resuspended-0", "fits-1"):
        named[name]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    named["preemptor"] = preemptor | {"status": {"nominatedNodeName": "a100-1"}}
    assert causes() == STAGES["preempting"]
    assert "preempting fits-1" in diagnose(*named.values())["preemptor"].message
    del named["fits-1"]
    preemptor["spec"]["nodeName"] = "a100-1"
    assert causes() == STAGES["victim gone"]


def test_blockers_cover_every_node_that_could_have_served():
    found = diagnose(*BUSY, node("cpu", 0, None))["fragmented"]
    assert {blocked.cause: blocked.nodes for blocked in found.blockers} == {
        "exclusive_allocation": ["a100-1", "a100-2"],
        "taint": ["h100-tainted"],
        "cordoned": ["cordoned"],
        "device_plugin_missing": ["no-plugin"],
    }


@pytest.mark.parametrize(
    ("samples", "cause", "use", "stops"),
    [
        ((0, 0, 0), "exclusive_allocation", 0, True),
        ((0,), "exclusive_allocation", None, False),
        ((90, 90, 90), "at_capacity", 90, False),
    ],
    ids=["idle", "one sample", "busy"],
)
def test_only_a_holder_measured_idle_is_to_be_stopped(samples, cause, use, stops):
    found = diagnose(*CASES["one holder has the only card"].objects, cards=[card("notebook", *samples)])[
        "waiter"
    ]
    (holder,) = found.holders
    assert (found.cause, holder.name, holder.utilization, holder.memory_used_mib) == (
        cause,
        "notebook",
        use,
        1024,
    )
    assert found.commands == ["kubectl delete pod/notebook --namespace=default"] * stops


@pytest.mark.parametrize(("kind", "helps"), [("Job", True), ("StatefulSet", False), ("Notebook", None)])
def test_waiting_helps_if_the_holder_ends(kind, helps):
    holder = owned(pod("holder", nodeName="n"), kind, "owner")
    assert diagnose(node("n"), holder, pod("waiter"))["waiter"].waiting_helps is helps


def test_the_holder_of_a_dra_device_is_named():
    *cluster, wish, waiter = copy.deepcopy(CASES["a DRA claim for more devices than a node has"].objects)
    wish["spec"]["devices"]["requests"][0]["exactly"]["count"] = 1
    device = {"request": "gpus", "driver": "gpu.example.com", "pool": "n", "device": "gpu-0"}
    status = {"allocation": {"devices": {"results": [device]}}, "reservedFor": [{"name": "holder"}]}
    taken = thing("ResourceClaim", "taken", spec=wish["spec"], status=status)
    found = diagnose(*cluster, wish, taken, pod("holder", 0, nodeName="n"), waiter)["waiter"]
    assert (found.cause, [(h.name, h.gpus) for h in found.holders]) == (
        "exclusive_allocation",
        [("holder", 1)],
    )


def test_an_operators_pod_gets_words_and_no_command():
    waiter = owned(pod("waiter", nodeSelector={"pool": "a"}), "PyTorchJob", "train")
    found = diagnose(node("n"), waiter)["waiter"]
    assert (found.commands, found.fix.endswith("Make the change in PyTorchJob/train.")) == ([], True)


def test_only_the_failing_affinity_term_is_dropped():
    *cluster, waiter = copy.deepcopy(CASES["anti-affinity"].objects)
    harmless = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}
    waiter["spec"]["affinity"]["podAntiAffinity"][REQUIRED].append(harmless)
    (change,) = diagnose(*cluster, waiter)["waiter"].changes
    assert change.patch == {"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [harmless]}}}}


def test_an_init_container_does_not_add_to_the_request():
    assert (
        "It fits n" in diagnose(node("n"), pod("waiter", initContainers=[container("a")]))["waiter"].message
    )


def test_a_rollout_waits_for_its_own_old_pod_unless_it_may_stop_one():
    objects = [node("n", 2), revision("llm", "old", 2, nodeName="n"), revision("llm", "new", 2)]
    found = diagnose(*objects)["llm-new"]
    assert (found.cause, found.owner, found.waiting_helps) == ("rollout_deadlock", "Deployment/llm", False)
    assert "maxSurge to 0 and maxUnavailable to 1" in found.fix
    deployment = controller("Deployment", "llm", 2)
    deployment["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 1}}
    assert diagnose(*objects, deployment)["llm-new"].cause == "exclusive_allocation"


@pytest.mark.parametrize("message", ["torch.OutOfMemoryError: CUDA out of memory.", ""])
def test_free_replicas_do_not_help_a_card_whose_memory_is_taken(message):
    objects = [SHARED_T4, pod("first", nodeName="n"), crashing(message)]
    found = diagnose(*objects, cards=[card("first", 5, 5, 5, used_mib=9216)])["waiter"]
    assert (found.cause, [holder.name for holder in found.holders]) == ("vram_occupied", ["first"])
    assert "9 GiB of 15 GiB" in found.message
    assert ("probably" in found.message) == (not message)


def test_other_crashes_are_not_put_down_to_vram():
    full, empty = card("first", 5, used_mib=9216), card("first", 5)
    assert diagnose(SHARED_T4, crashing(reason="OOMKilled"), cards=[full]) == {}
    assert diagnose(SHARED_T4, crashing(), cards=[empty]) == {}
    assert diagnose(node("n"), crashing("CUDA out of memory"))["waiter"].cause == "too_large"


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("too large: maximum request size for shared resources is 1", "too_large"),
        ("no healthy devices present", "unhealthy_device"),
    ],
)
def test_rejected_pods_are_told_once_and_only_until_one_runs(said, cause):
    status = {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": said}}
    rejected = [owned(pod(f"try-{i}", 2, nodeName="n"), "Job", "train") | status for i in range(3)]
    assert [found.cause for found in diagnose(SHARED_T4, *rejected).values()] == [cause]
    assert diagnose(SHARED_T4, *rejected, owned(pod("runs", nodeName="n"), "Job", "train")) == {}


@pytest.mark.parametrize("kind", ["Job", "RayJob"])
@pytest.mark.parametrize(
    ("said", "cause", "helps"),
    [
        ("insufficient unused quota for nvidia.com/gpu in flavor a100, 2 more needed", "quota", True),
        ("insufficient quota for nvidia.com/gpu in flavor a100, request > maximum capacity", "quota", False),
        ("LocalQueue team doesn't exist", "gated", False),
    ],
)
def test_kueue_tells_a_wait_from_never(kind, said, cause, helps):
    status = {"conditions": [{"type": "QuotaReserved", "status": "False", "message": said}]}
    workload = owned(thing("Workload", "w", spec={"queueName": "team"}, status=status), kind, "waiter")
    found = diagnose(node("n"), workload, *[job("waiter", suspend=True)] * (kind == "Job"))["waiter"]
    assert (found.kind, found.cause, found.waiting_helps, found.changes) == (kind, cause, helps, [])
    assert said in found.message


def test_a_scoped_quota_holds_back_only_its_own_pods():
    scoped = quota(
        0,
        scopeSelector={
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]
        },
    )
    found = diagnose(node("n"), scoped, job("high", priorityClassName="high"), job("plain"))
    assert (found["high"].cause, found["plain"].cause) == ("quota", "unknown")


def test_the_scheduler_is_believed_only_about_what_was_not_seen():
    def refused(said, **extra):
        condition = {"type": "PodScheduled", "status": "False", "message": said}
        return pod("waiter", **extra) | {"status": {"conditions": [condition]}}

    unbound = refused("pod has unbound immediate PersistentVolumeClaims", volumes=mounting("data"))
    assert diagnose(node("n"), unbound, unseen=["volumeClaims"])["waiter"].cause == "volume"
    found = diagnose(node("n", taints=[GPU_TAINT]), refused("1 Insufficient nvidia.com/gpu"))["waiter"]
    assert (found.cause, found.scheduler_says) == ("taint", "1 Insufficient nvidia.com/gpu")


def test_unseen_kinds_give_no_invented_cause():
    assert diagnose(pod("waiter"), unseen=["nodes"])["waiter"].cause == "unknown"
    assert diagnose(node("n"), job("waiter"), unseen=["pods"]) == {}


@pytest.mark.parametrize("action", ["patch", "replace", "delete"])
def test_names_stay_text_in_commands(action):
    name, patch = "-a'; touch $(b) `c`", {"spec": {"nodeSelector": {"k": "it's $HOME"}}}
    words = shlex.split(command(Change(action=action, kind="Pod", namespace=name, name=name, patch=patch)))
    assert words[2:4] == [f"pod/{name}", f"--namespace={name}"]
    assert action == "delete" or json.loads(words[words.index("-p") + 1]) == patch
    assert "touch" not in words


def test_labels_tell_cards_from_replicas_and_slices():
    def read(item):
        gpus = node_gpus(msgspec.convert(item, Node))
        return gpus and (gpus.model, gpus.cards, gpus.sharing, gpus.replicas, gpus.mig)

    assert read(SHARED_T4) == ("Tesla T4", 1, "time-slicing", 4, "none")
    assert read(node("n", 7, "A100-SXM4-40GB-MIG-1g.5gb")) == ("A100-SXM4-40GB", 7, "none", 1, "single")
    assert read(node("n", 0, None, offers={GPU: "0"})) is None
    assert [is_gpu(f"nvidia.com/{name}") for name in ("gpu.shared", "mig-1g.5gb", "gpumem")] == [
        True,
        True,
        False,
    ]
