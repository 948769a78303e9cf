"""What the test against a real scheduler cannot reach: evidence, unseen kinds and optional DRA features."""

from fractions import Fraction

import msgspec
import pytest

from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.fit import Placement
from yourturn.doctor.kube.fit import blockers as b
from yourturn.doctor.kube.fit.cel import evaluate
from yourturn.doctor.kube.pods import Pod
from yourturn.doctor.kube.quantities import amount, format_amount
from yourturn.doctor.kube.requests import effective_requests

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def named(name, **body):
    return {"metadata": {"name": name}, **body}


def node(name="n", gpus=0, **spec):
    return named(name, spec=spec, status={"allocatable": {"cpu": "4", "pods": "9", GPU: gpus}})


def asks(limits, **more):
    return {"resources": {"limits": limits}, **more}


def judge(spec, **kinds):
    cluster = msgspec.convert({"nodes": [node()], "pods": []} | kinds, Cluster)
    return Placement(cluster).verdict(msgspec.convert(named("waiting", spec=spec), Pod))


def judge_request(request, devices, *, held=(), of_slice=None, **kinds):
    results = [{"driver": "d", "pool": "p", "device": name} for name in held]
    claims = [
        named("mine", spec={"devices": {"requests": [{"name": "r", "deviceClassName": "gpu", **request}]}}),
        named("theirs", status={"allocation": {"devices": {"results": results}}}),
    ]
    spec = {"driver": "d", "nodeName": "n", "pool": {"name": "p"}, "devices": devices, **(of_slice or {})}
    kinds = {
        "resourceClaims": claims,
        "resourceSlices": [named("s", spec=spec)],
        "deviceClasses": [named("gpu")],
    } | kinds
    return judge({"resourceClaims": [{"name": "c", "resourceClaimName": "mine"}]}, **kinds)


@pytest.mark.parametrize(
    ("resource", "quantity", "count", "said"),
    [
        ("cpu", 0.1, 100, "100m"),
        ("cpu", "1n", 1, "1m"),
        ("cpu", "2", 2000, "2"),
        ("memory", "1.5Gi", 3 << 29, "1536Mi"),
        ("memory", "1E9", 10**9, "1G"),
        ("memory", "1E", 10**18, "1000000000G"),
        (GPU, "1k", 1000, "1000"),
    ],
)
def test_quantities(resource, quantity, count, said):
    assert (amount(resource, quantity), format_amount(resource, count)) == (count, said)


@pytest.mark.parametrize("quantity", ["", "2GB", "1e999999999", "two"])
def test_a_bad_quantity_is_named(quantity):
    with pytest.raises(ValueError, match=f"'{quantity}' is not a Kubernetes quantity"):
        amount("memory", quantity)


def test_an_init_container_runs_beside_only_the_sidecars_before_it():
    sidecar = asks({"cpu": 1}, restartPolicy="Always")
    spec = {"initContainers": [sidecar, asks({"cpu": 4}), sidecar], "containers": [asks({"cpu": 1, GPU: 2})]}
    pod = msgspec.convert({"spec": spec | {"overhead": {"cpu": "250m"}}}, Pod)
    assert effective_requests(pod) == {"cpu": 5250, GPU: 2}


def test_every_failing_filter_is_kept_with_its_evidence():
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("node.kubernetes.io/unschedulable", "team")]
    holder = named("holder", spec={"nodeName": "n", "containers": [asks({GPU: 3})]})
    spec = {"containers": [asks({GPU: 2})], "nodeSelector": {"model": "h100"}, "nodeName": "other"}
    verdict = judge(spec, nodes=[node(gpus=4, unschedulable=True, taints=taints)], pods=[holder])
    assert [blocker.message for blocker in verdict.nodes["n"]] == [
        "the node is cordoned",
        "the pod's nodeName is other",
        "the pod does not tolerate the taint team:NoSchedule",
        "the pod selects model=h100, and the node has no such label",
        "the pod needs 2 nvidia.com/gpu, and 1 of 4 is free",
    ]


@pytest.mark.parametrize(
    ("spec", "kind"),
    [
        ({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}, "volumeClaims"),
        ({"runtimeClassName": "nvidia"}, "runtimeClasses"),
        ({"resourceClaims": [{"resourceClaimName": "card"}]}, "resourceClaims"),
        ({"resourceClaims": [{"resourceClaimTemplateName": "card"}]}, "resourceClaimTemplates"),
    ],
)
def test_an_unseen_kind_blocks_nothing_but_a_missing_object_does(spec, kind):
    unseen, missing = judge(spec), judge(spec, **{kind: []})
    assert (unseen.fits, len(unseen.unknown)) == (["n"], 1)
    assert (missing.fits, missing.unknown, len(missing.everywhere)) == ([], [], 1)


def test_affinity_is_not_judged_without_the_pods_or_namespaces_that_it_reads():
    term = {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {"matchLabels": {"a": "b"}}}
    spec, namespaces = {"affinity": {"podAffinity": {REQUIRED: [term]}}}, [named("default")]
    for verdict in judge(spec), judge(spec, namespaces=namespaces, pods=None):
        assert (verdict.fits, len(verdict.unknown)) == (["n"], 1)
    assert judge(spec, namespaces=namespaces).fits == []


def test_a_nominated_pod_keeps_its_room_only_while_it_is_queued():
    spec = {"containers": [asks({"cpu": 3})]}

    def fits(**more):
        nominee = named("nominee", spec=spec | more, status={"nominatedNodeName": "n"})
        return judge(spec, pods=[nominee], resourceClaims=[]).fits

    assert fits() == []
    assert fits(priority=-1) == fits(resourceClaims=[{"resourceClaimName": "missing"}]) == ["n"]


def test_a_nominated_pod_repels_only_where_the_scheduler_runs_the_affinity_filter():
    def shunning(selector):
        term = {"topologyKey": "zone", "labelSelector": selector}
        return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}

    zoned = node() | {"metadata": {"name": "n", "labels": {"zone": "a"}}}
    kinds = {
        "nodes": [zoned],
        "pods": [named("nominee", spec=shunning({}), status={"nominatedNodeName": "n"})],
    }
    assert judge({}, **kinds).fits == ["n"]
    assert judge(shunning({"matchLabels": {"no": "pod"}}), **kinds).fits == []


def test_beta_shapes_are_read_and_the_holders_named():
    devices = [
        {"name": name, "basic": {"capacity": {"memory": {"value": f"{name}Gi"}}}} for name in ("24", "80")
    ]
    request = {"selectors": [{"cel": {"expression": "device.capacity.d.memory == quantity('80Gi')"}}]}
    assert judge_request(request, devices, held=["24"]).fits == ["n"]
    assert judge_request(request, devices, held=["80"]).nodes["n"] == [
        b.ShortOfDevices("mine", "gpu", 1, 0, 1, 2, (("default", "theirs"),))
    ]
    assert judge_request(request | {"adminAccess": True}, devices, held=["80"]).fits == ["n"]


def test_a_selector_that_cannot_be_read_blocks_only_a_certain_shortage():
    request = {"selectors": [{"cel": {"expression": "true ? false : true"}}]}
    verdict = judge_request(request, [{"name": "a"}])
    assert (verdict.fits, verdict.unknown) == (["n"], ["which devices pass the selector true ? false : true"])
    assert judge_request(request, [{"name": "a"}], held=["a"]).fits == []


def test_partitions_of_a_card_share_its_counters():
    def part(name, slices):
        return {"name": name, "consumesCounters": [{"counterSet": "c", "counters": {"s": {"value": slices}}}]}

    card = {"sharedCounters": [{"name": "c", "counters": {"s": {"value": "7"}}}]}
    parts = [part("whole", "7"), part("big", "4"), part("small", "3")]
    assert judge_request({"count": 2}, parts, of_slice=card).fits == ["n"]
    assert judge_request({"count": 3}, parts, of_slice=card).fits == []
    assert judge_request({}, parts, held=["whole"], of_slice=card).fits == []


def test_a_tainted_device_needs_a_toleration():
    devices = [{"name": "a", "taints": [{"key": "xid", "effect": "NoSchedule"}]}]
    assert judge_request({}, devices).fits == []
    assert judge_request({"tolerations": [{"operator": "Exists"}]}, devices).fits == ["n"]


def test_dra_serves_an_extended_resource_where_there_is_no_device_plugin():
    verdict = judge(
        {"containers": [asks({GPU: 1})]},
        nodes=[node("plugin", gpus=1), node("dra"), node("neither")],
        deviceClasses=[named("gpu", spec={"extendedResourceName": GPU})],
        resourceSlices=[named("s", spec={"nodeName": "dra", "devices": [{"name": "a"}]})],
        resourceClaims=[],
    )
    assert verdict.fits == ["plugin", "dra"]
    assert verdict.nodes["neither"] == [b.ShortOfDevices(GPU, "gpu", 1, 0, 0, 0)]


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("device.name == 'a && !b' // Why.\n && device.name != ''", True),
        ("device.memory.isLessThan(quantity('1Ki'))", True),
        ("['x', 'a'].exists(start, device.name.startsWith(start))", True),
        ("device.absent == 1 && false", False),
        ("device.absent == 1 || false", None),
        ("!device.name == 'x'", None),
        ("device.memory > 1", None),
        ("device.name.matches('(a+)+$')", None),
        ("device.name.title() == ''", None),
        ("1 < 2 < 3", None),
        ("(", None),
    ],
)
def test_cel(expression, answer):
    assert evaluate(expression, {"name": "a && !b", "memory": Fraction(8)}) is answer
