"""What users have reported, through the command, from the least that they might write down."""

import json
from pathlib import Path

import pytest
import yaml

from tests.doctor.test_card_servers import serve  # noqa: F401
from tests.doctor.test_cards import scrape, smi
from tests.doctor.test_command import doctor, yourturn  # noqa: F401
from tests.gpus.driver import Driver
from tests.gpus.recorded import busy_t4
from yourturn.doctor.sources import host
from yourturn.doctor.sources.host import read_host

GPU, ZONE = "nvidia.com/gpu", "topology.kubernetes.io/zone"
T4 = {f"{GPU}.product": "Tesla-T4"}
TAINT = {"key": GPU, "value": "present", "effect": "NoSchedule"}
HOSTILE = "<script>alert(1)</script>\x1b]0;owned\x07[red]x[/red]$(id)\u202e"


def node(name, offers, labels=None, healthy=None, **spec):
    status = {"capacity": offers, "allocatable": offers | (healthy or {})}
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def asking(gpus, name="main", **more):
    return {"name": name, "resources": {"limits": ({GPU: gpus} if gpus else {}) | more}}


def pod(name, gpus=1, on=None, meta=None, **spec):
    spec = {"containers": [asking(gpus)]} | ({"nodeName": on} if on else {}) | spec
    metadata = {"name": name, "namespace": "ml"} | (meta or {})
    status = {"phase": "Running" if on else "Pending"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def of(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


def revision(name):
    metadata = {"name": name, "namespace": "ml"} | of("Deployment", "llm")
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": {"replicas": 1}}


def in_zone_a():
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]
    volume = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    claim = {"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "home", "namespace": "ml"}}
        | claim,
    ]


OOM = {
    "name": "main",
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 1, "message": "CUDA out of memory. Tried to allocate 8 GiB"}},
}
ONE_T4 = [node("n", {GPU: 1}, T4), pod("notebook", on="n"), pod("waiter")]
STORIES = {
    "an idle holder": ("exclusive_allocation", "ml/notebook (1 GPU, 0% busy, 1 GiB)", ONE_T4),
    "two containers": (
        "too_large",
        "Needs 2 GPUs over its 2 containers, and the largest node has 1",
        [node("n", {GPU: 1}), pod("waiter", containers=[asking(1, "a"), asking(1, "b")])],
    ),
    "a rollout": (
        "rollout_deadlock",
        "Set maxSurge to 0 and maxUnavailable to 1",
        [
            node("n", {GPU: 2}),
            *map(revision, ("llm-old", "llm-new")),
            pod("old", 2, "n", of("ReplicaSet", "llm-old")),
            pod("waiter", 2, meta=of("ReplicaSet", "llm-new")),
        ],
    ),
    "a renamed resource": (
        "wrong_resource",
        "Ask for nvidia.com/gpu.shared",
        [node("n", {GPU: 0, f"{GPU}.shared": 4}), pod("waiter")],
    ),
    "an unhealthy card": (
        "unhealthy_device",
        "1 unhealthy device of 8",
        [node("n", {GPU: 8}, healthy={GPU: 7}), pod("waiter", 8)],
    ),
    "a pod on the bad card": (
        "unhealthy_device",
        "so 0 can be scheduled",
        [node("n", {GPU: 2}, healthy={GPU: 1}), pod("stuck", on="n"), pod("waiter")],
    ),
    "no plugin": (
        "device_plugin_missing",
        "n has Tesla T4 GPUs and offers none",
        [node("n", {"cpu": 8}, T4, taints=[TAINT]), pod("waiter")],
    ),
    "a volume in another zone": (
        "volume",
        f"and n has {ZONE}=b",
        [
            node("n", {GPU: 1}, {ZONE: "b"}),
            *in_zone_a(),
            pod("waiter", volumes=[{"name": "home", "persistentVolumeClaim": {"claimName": "home"}}]),
        ],
    ),
    "too few CPUs": (
        "other_resource",
        "short by 10. That strands 1 GPU",
        [
            node("n", {GPU: 1, "cpu": 8}, T4),
            pod("web", on="n", containers=[asking(0, cpu=2)]),
            pod("waiter", containers=[asking(1, cpu=16)], nodeSelector=T4),
        ],
    ),
    "scattered cards": (
        "fragmentation",
        "8 are free, and the largest block is 2",
        [
            *(node(f"n{i}", {GPU: 8}) for i in range(4)),
            *(pod(f"high-{i}", 6, f"n{i}") for i in range(4)),
            pod("waiter", 8),
        ],
    ),
    "free replicas, full memory": (
        "vram_occupied",
        "9 GiB of 15 GiB is in use",
        [
            node("n", {GPU: 4}, {f"{GPU}.product": "Tesla-T4-SHARED", f"{GPU}.replicas": "4"}),
            pod("first", on="n"),
            pod("waiter", on="n") | {"status": {"phase": "Running", "containerStatuses": [OOM]}},
        ],
    ),
    "a companion": (
        "taint",
        "key: nvidia.com/gpu, value: present, effect: NoSchedule",
        [node("n", {GPU: 1}, taints=[TAINT]), pod("waiter", 0)],
    ),
}


@pytest.fixture
def ask(doctor):  # noqa: F811
    def ask(objects, more="", encoding="utf-8"):
        Path("dump.yaml").write_text(yaml.safe_dump_all(objects), encoding=encoding, newline="\r\n")
        code, out, err = doctor(f"--from dump.yaml --json {more}")
        assert code == 0, err
        return json.loads(out)

    return ask


def watch(times, used="1024 MiB"):
    looks = (smi(used=used).replace(":39 ", f":{second:02} ") for second in range(times))
    Path("smi.xml").write_text("".join(looks))
    return "--from smi.xml"


def kinds(report):
    return [advice["kind"] for advice in report["advice"]]


@pytest.mark.parametrize(("cause", "words", "objects"), STORIES.values(), ids=STORIES)
def test_each_story_gets_its_cause_however_it_was_saved(ask, doctor, cause, words, objects):  # noqa: F811
    used = {"exclusive_allocation": "1024 MiB", "vram_occupied": "9216 MiB"}.get(cause)
    cards = watch(3, used) if used else ""
    report = ask(objects, f"{cards} --save saved.json")
    [found] = report["workloads"]
    assert (found["name"], found["cause"]) == ("waiter", cause)
    assert words in f"{found['message']} {found['fix']}"
    assert ("time_slicing" in kinds(report)) == (cause == "exclusive_allocation")
    assert not {"buy", "mig"} & set(kinds(report))
    assert ask(objects, cards, "utf-16") == report == json.loads(doctor("--from saved.json --json")[1])


def test_an_init_container_does_not_add_up(ask):
    [found] = ask([node("n", {GPU: 1}), pod("waiter", initContainers=[asking(1, "first")])])["workloads"]
    assert "It fits n" in found["message"]


def test_one_sample_is_given_and_not_judged(ask):
    report = ask(ONE_T4, watch(1))
    [card] = report["devices"]
    assert (card["utilization"], card["samples"], card["findings"]) == (0, 1, [])
    assert "idle" not in report["answer"]
    assert "release" not in kinds(report)


def test_an_idle_holder_is_told_once_and_who_is_left_waiting(ask):
    report = ask([*ONE_T4, pod("second")], watch(3))
    assert [finding["code"] for finding in report["devices"][0]["findings"]] == ["allocated_idle"]
    sharing, release = report["advice"]
    assert ("ml/second would still wait" in sharing["message"], "node/n " in sharing["settings"]) == (
        True,
        True,
    )
    assert (release["title"], release["workloads"]) == ("Take back 1 idle Tesla T4 card", ["ml/notebook"])


def test_memory_that_reads_not_available(doctor):  # noqa: F811
    Path("smi.xml").write_text(smi(model="NVIDIA GB10", total="[N/A]", used="[N/A]"))
    [card] = json.loads(doctor("--from smi.xml --json")[1])["devices"]
    assert (card["memory_total_mib"], card["findings"][0]["code"]) == (None, "unified_memory")


@pytest.mark.parametrize(
    ("owner", "action"), [(None, "replace"), (of("Job", "j"), "delete"), (of("RayCluster", "r"), None)]
)
def test_scattered_cards_are_gathered_by_moving_a_holder(ask, owner, action):
    holders = [pod("small", 1, "a", owner), pod("large", 3, "b", of("RayCluster", "r"))]
    [found] = ask([node("a", {GPU: 4}), node("b", {GPU: 4}), *holders, pod("waiter", 4)])["workloads"]
    steps = {change["name"]: change["action"] for change in found["changes"]}
    assert (steps.get("small"), "waiter" in steps) == (action, action is None)
    assert ("not saved is lost" in found["fix"]) == bool(action)


def test_only_nodes_that_could_serve_have_blockers(ask):
    nodes = [node("n", {GPU: 2}, T4), node("small", {GPU: 1}, T4), node("other", {GPU: 2}, taints=[TAINT])]
    [found] = ask([*nodes, pod("holder", 2, "n"), pod("waiter", 2, nodeSelector=T4)])["workloads"]
    assert [(blocked["cause"], blocked["nodes"]) for blocked in found["blockers"]] == [
        ("exclusive_allocation", ["n"]),
        ("node_selector", ["other"]),
    ]


def test_cards_that_dra_offers_need_no_plugin(ask):
    spec = {"driver": "gpu.nvidia.com", "nodeName": "dra", "pool": {"name": "dra"}}
    offer = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": "s"},
        "spec": spec,
    }
    cards = ask([node("dra", {"cpu": 1}, T4), node("bare", {"cpu": 1}, T4), offer])["devices"]
    assert {card["node"]: len(card["findings"]) for card in cards} == {"dra": 0, "bare": 1}


def test_a_folder_is_one_source(doctor):  # noqa: F811
    Path("dumps").mkdir()
    for number, item in enumerate(ONE_T4):
        Path(f"dumps/{number}.json").write_text(json.dumps(item))
    assert json.loads(doctor("--from dumps --json")[1])["sources"] == [
        "Kubernetes objects in 3 files of dumps/"
    ]


def test_hostile_names_stay_text(ask, doctor):  # noqa: F811
    place = node(HOSTILE, {GPU: 1}, {f"{GPU}.product": HOSTILE}, taints=[TAINT | {"value": HOSTILE}])
    ask([place, pod(HOSTILE, on=HOSTILE), pod(f"{HOSTILE}2")])
    code, out, _ = doctor(f"--from dump.yaml {watch(3)} --html page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert (code, "[red]x[/red]" in out, "<script>" in page, "&lt;script&gt;" in page) == (
        0,
        True,
        False,
        True,
    )
    assert not set("\x1b\x07\u202e") & set(out + page)


def test_this_host(doctor, monkeypatch):  # noqa: F811
    Driver().install(monkeypatch).plug(busy_t4())
    monkeypatch.setattr(host, "read_host", lambda seconds: read_host(seconds / 1000, every_s=0.001))
    report = json.loads(doctor("--host --sample 3s --json")[1])
    assert ([card["samples"] for card in report["devices"]], kinds(report)) == ([3], ["release"])


def test_an_exporter_and_prometheus_by_address(ask, serve):  # noqa: F811
    series = {"metric": {"UUID": "GPU-a", "namespace": "ml", "pod": "notebook"}}
    course = [series | {"values": [[at, "0"] for at in (30, 60, 90)]}]

    def answer(path):
        if "query" not in path:
            return scrape('pod="notebook",namespace="ml"', GPU_UTIL=0, FB_USED=1024, FB_FREE=14336)
        return json.dumps({"data": {"result": course if "GPU_UTIL" in path else []}})

    url = serve(answer)
    for source, utilization in ((f"--metrics {url} --sample 0.01s", None), (f"--prometheus {url}", 0)):
        report = ask(ONE_T4, f"{source} --save saved.json")
        assert report["workloads"][0]["holders"][0]["utilization"] == utilization
        assert report["devices"][0]["holders"] == ["ml/notebook"]
        assert "secret" not in json.dumps(report) + Path("saved.json").read_text()
