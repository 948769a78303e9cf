import random
import shlex

import msgspec
import pytest
import yaml

from yourturn.doctor.advice import advise
from yourturn.doctor.advice.hardware import has_mps, mig_profiles
from yourturn.doctor.advice.timeline import aligned
from yourturn.doctor.cards import Card, Sample, Tenant
from yourturn.doctor.diagnose import diagnose
from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.report import Cause, Holder, Workload
from yourturn.doctor.snapshot import Snapshot

GPU = "nvidia.com/gpu"
T4, H100, H200 = ("Tesla T4", 15360), ("NVIDIA H100 80GB HBM3", 81559), ("NVIDIA H200", 143771)
DAY, NIGHT, LIGHT, BUSY, IDLE = [90] * 10 + [0] * 10, [0] * 10 + [90] * 10, [10] * 20, [95] * 20, [0] * 20
SHARING = {"time_slicing", "mps", "mig", "vram"}


def card(name, use, gib=1, model=T4, node=None, kind="Pod", **more):
    return Card(
        id=f"GPU-{name}-{node}-{more.get('index')}",
        model=model[0],
        memory_total_mib=model[1],
        node=node or f"node-{name}",
        tenants=[Tenant(kind=kind, name=name, namespace="ml" if kind == "Pod" else None)],
        samples=[Sample(30.0 * i, value, gib and int(gib * 1024)) for i, value in enumerate(use)],
        **more,
    )


def node(name, capacity=1, allocatable=None, resource=GPU, **labels):
    return {
        "metadata": {"name": name, "labels": {f"nvidia.com/gpu.{k}": str(v) for k, v in labels.items()}},
        "status": {"capacity": {resource: capacity}, "allocatable": {resource: allocatable or capacity}},
    }


def vllm(name, part=0.9):
    return {"metadata": {"name": name, "namespace": "ml"}, "spec": {"containers": [{"reservesMemory": part}]}}


def waits(cause, *nodes, name="new", gpus=1):
    holders = [Holder(kind="Pod", namespace="ml", name="holder", node=node) for node in nodes]
    about = {"kind": "Pod", "namespace": "ml", "message": "", "fix": None, "resource": GPU}
    return Workload(name=name, cause=cause, causes=[cause], gpus=gpus, holders=holders, **about)


def advice(*cards, waiting=(), **cluster):
    snapshot = Snapshot(cards=list(cards), cluster=msgspec.convert(cluster, Cluster) if cluster else None)
    return {item.kind: item for item in advise(snapshot, list(waiting))}


def plugin_config(item):
    (text,) = yaml.safe_load(item.settings)["data"].values()
    return yaml.safe_load(text)


def test_workloads_that_are_busy_by_turns_share_and_those_busy_at_once_do_not():
    shared = advice(card("a", DAY, 9), card("b", NIGHT, 4))["time_slicing"]
    assert (shared.frees_cards, shared.groups) == (1, [["ml/a", "ml/b"]])
    assert "13 GiB of 15 GiB" in shared.message
    assert "An estimate" in shared.estimate and "p95 latency would be about 1x" in shared.estimate
    assert "yourturn overlap" in shared.measure
    assert not advice(card("a", DAY), card("b", DAY))


def test_partners_are_found_among_many():
    cards = [card(f"{i}", DAY if i < 200 else NIGHT) for i in range(400)]
    assert advice(*cards)["time_slicing"].frees_cards == 200


def test_peak_memory_decides_and_not_the_last_reading():
    spiked = card("b", LIGHT, 2)
    spiked.samples[3] = Sample(90.0, 10, 9000)
    assert not advice(card("a", LIGHT, 7), spiked)


@pytest.mark.parametrize("other", [card("b", [0]), card("b", [None] * 20), card("b", LIGHT, None)])
def test_one_sample_or_an_unknown_is_no_evidence(other):
    assert not SHARING & advice(card("a", LIGHT), other).keys()


def test_a_pod_with_several_cards_stays_whole():
    assert not advice(*(card("a", LIGHT, index=str(i)) for i in range(2)), card("b", LIGHT))


def test_whichever_workloads_the_plugin_puts_together_their_memory_fits():
    chance = random.Random(1)
    for _ in range(50):
        sizes = {f"ml/{i}": chance.choice([1, 2, 3, 5, 9]) for i in range(12)}
        shared = advice(*(card(name[3:], [6] * 20, gib) for name, gib in sizes.items()))["time_slicing"]
        replicas = plugin_config(shared)["sharing"]["timeSlicing"]["resources"][0]["replicas"]
        assert sum(sorted(sizes[name] for name in shared.workloads)[-replicas:]) <= 15
        assert shared.frees_cards == len(set(shared.workloads)) - len(shared.groups)


def test_vllm_counts_as_its_reservation_until_that_is_lowered():
    cards = card("a", LIGHT), card("b", LIGHT)
    found = advice(*cards, pods=[vllm("a"), vllm("b")])
    assert list(found) == ["vllm_memory"]
    assert "--gpu-memory-utilization 0.4" in found["vllm_memory"].settings
    assert advice(*cards, pods=[vllm("a", 0.4), vllm("b", 0.4)])["time_slicing"].frees_cards == 1


def test_mps_is_offered_only_where_each_fits_in_an_equal_part():
    mps = advice(card("a", LIGHT, 5), card("b", LIGHT, 5))["mps"]
    assert plugin_config(mps)["sharing"]["mps"]["resources"] == [{"name": GPU, "replicas": 2}]
    assert mps.instead_of == "time_slicing"
    assert "mps" not in advice(card("a", LIGHT, 9), card("b", LIGHT, 2))


@pytest.mark.parametrize(("gib", "profile", "frees"), [(14, "1g.18gb", 6), (15.5, "1g.35gb", 5)])
def test_a_mig_profile_is_chosen_by_its_usable_memory_and_not_its_name(gib, profile, frees):
    mig = advice(*(card(str(i), [6] * 20, gib, H200) for i in range(7)))["mig"]
    assert f"nvidia.com/mig.config=all-{profile}" in mig.settings
    assert mig.frees_cards == frees
    assert yaml.safe_load(mig.settings) == {"spec": {"mig": {"strategy": "mixed"}}}


@pytest.mark.parametrize(
    ("model", "mib", "smallest", "mps"),
    [
        (*T4, None, True),
        ("NVIDIA A10", 23028, None, True),
        ("NVIDIA RTX A3000", 24576, None, True),
        ("Tesla P100-PCIE-16GB", 16384, None, False),
        ("GRID A100-40C", 40960, None, False),
        ("NVIDIA A30", 24576, "1g.6gb", True),
        ("NVIDIA-A100-SXM4-40GB", 40960, "1g.5gb", True),
        (*H100, "1g.10gb", True),
        ("NVIDIA H100 NVL", 95830, "1g.12gb", True),
        ("NVIDIA B200", 183359, "1g.23gb", True),
    ],
)
def test_what_each_card_supports(model, mib, smallest, mps):
    profiles = mig_profiles(model, mib)
    assert (profiles[0].name if profiles else None, has_mps(model)) == (smallest, mps)
    assert all(p.per_card * p.usable_mib <= mib and p.per_card * p.compute <= 1 for p in profiles)


@pytest.mark.parametrize("use", [IDLE, [0]])
def test_an_idle_holder_of_the_only_t4_gets_time_slicing_with_its_warning(use):
    found = advice(
        card("a", use), waiting=[waits(Cause.EXCLUSIVE_ALLOCATION, "node-a")], nodes=[node("node-a")]
    )
    assert found.keys() == {"time_slicing", "release" if use is IDLE else "collect"}
    assert "no memory or fault isolation" in " ".join(found["time_slicing"].caveats)


def test_a_waiting_vllm_must_lower_its_reservation_to_fit_beside_a_holder():
    found = advice(
        card("a", LIGHT, 4), waiting=[waits(Cause.EXCLUSIVE_ALLOCATION, "node-a")], pods=[vllm("new")]
    )
    assert list(found) == ["vllm_memory"]
    assert "--gpu-memory-utilization 0.6" in found["vllm_memory"].settings


def test_a_renamed_resource_gets_its_option_nested_under_time_slicing():
    nodes = [node("n", 4, resource=f"{GPU}.shared", count=1, replicas=4)]
    found = advice(waiting=[waits(Cause.WRONG_RESOURCE)], nodes=nodes)
    options = {"renameByDefault": False, "failRequestsGreaterThanOne": True}
    options["resources"] = [{"name": GPU, "replicas": 4}]
    assert plugin_config(found["rename"]) == {"version": "v1", "sharing": {"timeSlicing": options}}


def test_a_node_with_an_unhealthy_card_gets_no_sharing_advice():
    cards = [card(str(i), LIGHT, node="n") for i in range(7)]
    assert not advice(*cards, waiting=[waits(Cause.UNHEALTHY_DEVICE, "n", gpus=8)], nodes=[node("n", 8, 7)])


def test_full_memory_is_not_answered_with_more_replicas():
    nodes = [node("node-a", 4, count=1, replicas=4)]
    found = advice(card("a", LIGHT, 9), waiting=[waits(Cause.VRAM_OCCUPIED, "node-a")], nodes=nodes)
    assert list(found) == ["free_memory"]


def test_a_host_without_kubernetes_gets_bookings_and_an_idle_timeout():
    found = advice(card("1", LIGHT, 5, node="h", kind="job"), card("2", IDLE, 2, node="h", kind="job"))
    assert found.keys() == {"vram", "release"}
    assert "yourturn run --vram 5632M -- COMMAND  # job 1" in found["vram"].settings
    assert yaml.safe_load(found["release"].settings) == {"jobs": {"idle_timeout": "2h"}}


@pytest.mark.parametrize("name", ["a'; touch x #", "a\nkind: Secret", "$(id)", "a\u2028b: c\x85d: e"])
def test_a_nodes_name_stays_one_word_of_a_comment(name):
    text = advice(card("a", LIGHT, node=name), card("b", LIGHT, node=name))["time_slicing"].settings
    assert yaml.safe_load(text).keys() == {"apiVersion", "kind", "metadata", "data"}
    assert len(shlex.split(text.splitlines()[-1].removeprefix("# "))) == 5


def short_of_cards(second=BUSY, nodes=(), waiting=()):
    cards = [card("a", BUSY)] + ([card("b", second)] if second else [])
    waiting = [*(waits(Cause.AT_CAPACITY, "node-a", name=str(i)) for i in range(3)), *waiting]
    return advice(*cards, waiting=waiting, nodes=list(nodes) or [node("node-a"), node("node-b")])


def test_buying_is_advised_with_a_count_when_every_card_works_hard():
    found = short_of_cards()
    assert list(found) == ["buy"]
    assert found["buy"].buy_cards == 3


def test_buying_is_not_advised_while_another_cause_stands():
    for found, doubt in (
        (short_of_cards(IDLE), "make room"),
        (short_of_cards(nodes=[node("node-a"), node("node-b", 2, 1)]), "unhealthy"),
        (short_of_cards(waiting=[waits(Cause.INPUT_BOTTLENECK, name="b")]), "wait for input"),
    ):
        assert "buy" not in found and doubt in found["not_proven"].message


def test_without_activity_the_advice_is_to_collect_it():
    assert list(short_of_cards(None)) == ["collect", "not_proven"]
    assert list(short_of_cards([100])) == ["collect", "not_proven"]
    found = advice(waiting=[waits(Cause.AT_CAPACITY, "n")], nodes=[node("n")])
    assert list(found) == ["collect"] and "--prometheus" in found["collect"].message


def test_a_card_counts_as_at_its_busiest_when_it_was_not_watched():
    late = card("b", [0] * 7 + [50, 0, None])
    late.samples = late.samples[6:]
    assert list(aligned([card("a", [1] * 10), late])[1]) == [50] * 5 + [0, 0, 50, 0, 50]


def test_the_advice_says_when_a_nodes_other_work_has_nowhere_to_go():
    cards = [card("a", LIGHT, node="n"), card("b", LIGHT, node="n"), card("c", BUSY, 14, node="n")]
    assert "it must share too" in advice(*cards)["time_slicing"].caveats[-1]


def pod(name, gpus=1, on=""):
    spec = {"nodeName": on, "containers": [{"name": "main", "resources": {"limits": {GPU: gpus}}}]}
    status = {"phase": "Running" if on else "Pending"}
    return {"metadata": {"name": name, "namespace": "ml"}, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("machine", "use", "wants", "kinds"),
    [
        (node("n"), IDLE, 1, ["time_slicing", "release"]),
        (node("n"), BUSY, 1, ["buy"]),
        (node("n"), None, 1, ["collect"]),
        (node("n", 4, resource=f"{GPU}.shared", count=1, replicas=4), None, 1, ["rename"]),
        (node("n", 8, 7), LIGHT, 8, []),
    ],
)
def test_the_advice_follows_from_the_diagnosis(machine, use, wants, kinds):
    for amounts in machine["status"].values():
        amounts["pods"] = 110
    pods = [pod("new", wants)] + [pod("a", on="n")] * (GPU in machine["status"]["capacity"])
    cluster = msgspec.convert({"nodes": [machine], "pods": pods}, Cluster)
    report = diagnose(Snapshot(cluster=cluster, cards=[card("a", use, node="n")] if use else []))
    assert [item.kind for item in report.advice] == kinds
