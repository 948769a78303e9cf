import msgspec
import pytest

from yourturn.doctor import example
from yourturn.doctor.answer import answer
from yourturn.doctor.cards import Card, Sample
from yourturn.doctor.diagnose import diagnose
from yourturn.doctor.kube.cluster import Cluster
from yourturn.doctor.kube.owners import Controller
from yourturn.doctor.kube.pods import ContainerState, ContainerStatus, Meta, Owner, Stop
from yourturn.doctor.report import Advice, Cause, Workload
from yourturn.doctor.snapshot import Gap, Snapshot
from yourturn.types.errors import YourturnError


@pytest.fixture
def lab():
    return example.load()


def pod(snapshot, name):
    return next(pod for pod in snapshot.cluster.pods if pod.metadata.name == name)


def deploy(snapshot, name, *pods):
    owner = Owner(kind="Deployment", name=name, controller=True)
    namespace = pod(snapshot, pods[0]).metadata.namespace
    meta = Meta(name=f"{name}-5d4f", namespace=namespace, owner_references=[owner])
    snapshot.cluster.replica_sets.append(Controller(metadata=meta))
    for each in pods:
        pod(snapshot, each).metadata.owner_references = [
            Owner(kind="ReplicaSet", name=meta.name, controller=True)
        ]


def waiting(*causes):
    return [
        Workload(kind="Pod", namespace="ml", name="a", cause=cause, causes=[cause], message="", fix=None)
        for cause in causes
    ]


def test_the_example_tells_its_story_in_the_order_of_diagnosis(lab):
    report = diagnose(lab)
    assert [(workload.name, workload.cause) for workload in report.workloads] == [
        ("notebook-2", Cause.EXCLUSIVE_ALLOCATION),
        ("notebook-3", Cause.EXCLUSIVE_ALLOCATION),
        ("upscale", Cause.DEVICE_PLUGIN_MISSING),
        ("pretrain", Cause.TOO_LARGE),
        ("finetune-70b", Cause.FRAGMENTATION),
        ("resnet", Cause.INPUT_BOTTLENECK),
    ]
    assert report.answer.startswith("5 of 11 measured cards sit idle while 5 workloads wait: 2 ")
    assert any({"search/embedder", "search/reranker"} <= set(advice.workloads) for advice in report.advice)
    assert "buy" not in {advice.kind for advice in report.advice}
    assert "made-up" in report.sources[0]
    assert [gap.what for gap in report.not_seen] == ["The use of 2 cards on l40s-1."]


def test_the_example_gives_the_same_report_once_saved(lab):
    assert diagnose(msgspec.json.decode(msgspec.json.encode(lab), type=Snapshot)) == diagnose(lab)


@pytest.mark.parametrize(
    "name", ["pretrain", "nlp/pretrain", "Pod/pretrain", "po/pretrain", "nlp/pods/pretrain"]
)
def test_one_workload_is_found_however_it_is_written(lab, name):
    report = diagnose(lab, name)
    assert [workload.name for workload in report.workloads] == ["pretrain"]
    assert report.answer.startswith("Pod nlp/pretrain waits")


def test_one_workload_keeps_only_the_cards_and_advice_that_concern_it(lab):
    report = diagnose(lab, "notebook-2")
    assert [device.node for device in report.devices] == ["t4-1"]
    assert report.advice
    assert not any("search/embedder" in advice.workloads for advice in report.advice)


@pytest.mark.parametrize("name", ["hub", "deploy/hub", "deployment.apps/hub", "lab/hub", "rs/hub-5d4f"])
def test_an_owner_finds_its_waiting_pods(lab, name):
    deploy(lab, "hub", "notebook-1", "notebook-2")
    assert [workload.cause for workload in diagnose(lab, name).workloads] == [Cause.EXCLUSIVE_ALLOCATION]


def test_a_namespace_keeps_its_own_workloads_and_advice(lab):
    report = diagnose(lab, namespace="lab")
    assert "2 workloads in lab wait" in report.answer
    assert {name.split("/")[0] for advice in report.advice for name in advice.workloads} == {"lab"}
    with pytest.raises(YourturnError, match="in the namespace lab"):
        diagnose(lab, "pretrain", "lab")


def test_a_running_workload_gets_a_plain_answer(lab):
    deploy(lab, "search", "embedder")
    for name in ("embedder", "deploy/search"):
        report = diagnose(lab, name)
        assert report.answer.startswith("Pod search/embedder is running on l4-1.")
        assert not report.workloads
        assert [device.holders for device in report.devices] == [["search/embedder"]]


def test_a_placed_pod_that_cannot_start_is_not_called_running(lab):
    stuck = ContainerStatus(state=ContainerState(waiting=Stop(reason="ImagePullBackOff")))
    pod(lab, "embedder").status.container_statuses = [stuck]
    assert "is not running (ImagePullBackOff)" in diagnose(lab, "embedder").answer


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("pretrian", "Did you mean nlp/pretrain?"),
        ("lab/pretrain", "Did you mean nlp/pretrain?"),
        ("job/pretrain", "Did you mean nlp/pretrain?"),
        ("up", "Did you mean video/upscale?"),
        ("", "Leave the name out"),
        ("\x1b[2J", "Leave the name out"),
    ],
)
def test_a_wrong_name_is_an_error_that_offers_the_nearest(lab, name, hint):
    with pytest.raises(YourturnError) as caught:
        diagnose(lab, name)
    assert hint in str(caught.value)
    assert str(caught.value).isprintable()


def test_without_metrics_nothing_is_called_idle_and_the_gap_is_named(lab):
    lab.cards = []
    report = diagnose(lab)
    assert "idle" not in report.answer
    assert "--prometheus" in report.not_seen[0].remedy


def test_one_sample_is_not_judged():
    report = diagnose(Snapshot(cards=[Card(id="a", samples=[Sample(utilization=0)])]))
    assert "idle" not in report.answer
    assert "what waits is unknown" in report.answer
    assert "1 card" in report.not_seen[0].what


def test_seeing_no_pods_is_not_the_same_as_none_waiting():
    refused = Gap("Pods: forbidden.")
    blind = diagnose(Snapshot(cluster=Cluster(nodes=[]), gaps=[refused]))
    assert "unknown" in blind.answer
    assert blind.not_seen[0] == refused
    assert diagnose(Snapshot(cluster=Cluster(nodes=[], pods=[]))).answer == "Nothing waits for a GPU."


@pytest.mark.parametrize(
    ("cause", "ruled_out"), [(Cause.QUOTA, True), (Cause.AT_CAPACITY, False), (Cause.UNKNOWN, False)]
)
def test_a_shortage_is_ruled_out_only_when_every_cause_is_something_else(cause, ruled_out):
    assert ("is not the cause" in answer(Snapshot(), waiting(Cause.TAINT, cause), [], [])) is ruled_out


def test_two_ways_to_free_a_card_are_not_added_up():
    ways = [
        Advice(kind="", title="", message="", frees_cards=1, workloads=list(on)) for on in ("ab", "a", "c")
    ]
    assert "free 2 cards." in answer(Snapshot(), waiting(Cause.EXCLUSIVE_ALLOCATION), [], ways)


def test_many_causes_still_make_two_sentences():
    said = answer(Snapshot(), waiting(*Cause, Cause.VOLUME), [], [])
    assert said.startswith("21 workloads wait: 2 for a volume, ")
    assert said.endswith("17 for other reasons. 1 running workload starves its GPU of input.")
