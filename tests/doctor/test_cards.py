import asyncio

import pytest

from tests.gpus.driver import Driver
from tests.gpus.recorded import busy_t4, divided_h200, gb10
from yourturn.doctor import activity
from yourturn.doctor.cards import Card, Inputs, Sample, Tenant
from yourturn.doctor.devices import device_reports, starved_workloads
from yourturn.doctor.join import merge_cards
from yourturn.doctor.own_queue import waiting_jobs
from yourturn.doctor.snapshot import Snapshot
from yourturn.doctor.sources.dcgm import read_metrics
from yourturn.doctor.sources.dumps import read_objects
from yourturn.doctor.sources.host import read_host
from yourturn.doctor.sources.queue import read_queue
from yourturn.doctor.sources.smi import read_smi
from yourturn.types.errors import ConfigError

CLUSTER = """
kind: Node
apiVersion: v1
metadata: {name: n1}
status: {capacity: {nvidia.com/gpu: %d}, allocatable: {nvidia.com/gpu: 1}}
---
kind: Pod
apiVersion: v1
metadata: {name: p, namespace: ml}
spec: {nodeName: n1, containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}
"""


def scrape(labels='pod="p",namespace="ml"', **values):
    return "".join(f'DCGM_FI_DEV_{k}{{gpu="0",UUID="GPU-a",{labels}}} {v}\n' for k, v in values.items())


def smi(busy=0, model="Tesla T4", total="15360 MiB", used="1024 MiB", name="/bin/python --token x"):
    return (
        "<nvidia_smi_log><timestamp>Mon Apr  3 16:22:39 2023</timestamp><gpu id='0'><uuid>GPU-a</uuid>"
        f"<product_name>{model}</product_name><utilization><gpu_util>{busy} %</gpu_util></utilization>"
        f"<fb_memory_usage><total>{total}</total><used>{used}</used></fb_memory_usage><processes><process_info>"
        f"<pid>7</pid><type>C</type><process_name>{name}</process_name><used_memory>900 MiB</used_memory>"
        "</process_info></processes></gpu></nvidia_smi_log>\n"
    )


def course(values, name="train", **more):
    samples = [Sample(30.0 * n, value, 9000) for n, value in enumerate(values)]
    return Card(id="GPU-a", tenants=[Tenant(kind="Pod", name=name, namespace="ml")], samples=samples, **more)


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    "labels",
    [
        'pod="p",namespace="ml"',
        'pod_name="p", pod_namespace="ml"',
        'pod="dcgm-exporter-x",namespace="gpu",exported_pod="p",exported_namespace="ml"',
    ],
)
def test_every_spelling_names_the_pod(labels):
    [card] = read_metrics(scrape(labels, GPU_UTIL=3))
    assert card.tenants == [Tenant(kind="Pod", name="p", namespace="ml")]


def test_time_sliced_rows_are_one_sample_and_blanks_are_unknown():
    text = "".join(scrape(f'pod="{pod}"', GPU_UTIL=40, FB_USED=2**63 - 14) for pod in "abc")
    [card] = read_metrics(text)
    assert (card.samples, len(card.tenants), activity.mean(card)) == ([Sample(None, 40, None)], 3, None)


def test_a_pod_is_not_judged_by_the_one_before_it():
    before, after = (f"# TYPE x gauge\n{scrape(*a, GPU_UTIL=n)}" for a, n in ((['pod="old"'], 0), ([], 90)))
    assert activity.readings(*read_metrics(before * 5 + after * 3)) == [90] * 3


def test_mig_ignores_the_plain_figure():
    assert activity.readings(*read_metrics(scrape('GPU_I_ID="3"', GPU_UTIL=0) * 3)) == []


def test_cut_files_are_refused_but_an_interrupted_loop_is_read():
    with pytest.raises(ConfigError, match="line 2"):
        read_metrics((scrape(GPU_UTIL=1) * 2)[:-9])
    with pytest.raises(ConfigError, match="cut short"):
        read_smi(smi()[:-30])
    assert activity.readings(*read_smi(smi(1) + smi(2) + smi(3) + smi()[:150])) == [1, 2, 3]


def test_entities_stay_text_and_arguments_are_dropped():
    [card] = read_smi('<!DOCTYPE x [<!ENTITY a "grown">]>' + smi(model="&a;"))
    assert (card.model, card.tenants[0].name) == ("&a;", "python (pid 7)")


@pytest.mark.parametrize(("model", "code"), [("NVIDIA GB10", "unified_memory"), ("X", "unknown_memory")])
def test_memory_that_is_not_given(model, code):
    [report] = device_reports(Snapshot(cards=read_smi(smi(model=model, total="[N/A]", used="N/A"))))
    assert (report.memory_total_mib, report.trusted_utilization, codes(report)) == (None, None, [code])


def test_sources_join_and_a_lone_card_is_its_lone_pods():
    cards = merge_cards(read_smi(smi() * 3) + read_metrics(scrape('pod=""', XID_ERRORS=79)))
    [report] = device_reports(Snapshot(cards=cards, cluster=read_objects(CLUSTER % 1)))
    assert (report.node, report.holders) == ("n1", ["ml/p"])
    assert codes(report) == ["xid", "allocated_idle"]


def test_memory_used_beside_the_allocations():
    stray = scrape('Hostname="n1",pod=""', FB_USED=9000, FB_FREE=6000).replace("GPU-a", "GPU-b")
    cards = read_metrics(scrape('Hostname="n1",pod="p"', FB_USED=9000, FB_FREE=6000) + stray)
    assert [codes(report) for report in device_reports(Snapshot(cards=cards))] == [[], ["used_unallocated"]]


def test_cards_known_only_from_their_node():
    reports = device_reports(Snapshot(cluster=read_objects(CLUSTER % 2)))
    assert [(r.holders, r.utilization, codes(r)) for r in reports] == [
        (["ml/p"], None, []),
        ([], None, ["unhealthy"]),
    ]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (Inputs(cpu_throttled=0.8), "wait for CPU"),
        (Inputs(iowait=0.3), "wait for storage"),
        (Inputs(network_busy=0.9), "wait for the network"),
        (Inputs(pcie_busy=0.6), "wait for PCIe"),
        (Inputs(cpu_throttled=0.01), "Nothing measured"),
    ],
)
def test_a_starved_job_blames_only_what_was_measured(inputs, words):
    [workload] = starved_workloads(Snapshot(cards=[course([0, 95] * 10, inputs=inputs)]))
    assert words in workload.message


@pytest.mark.parametrize(
    "card",
    [
        course([0, 95] * 10, name="vllm-0"),
        course([0] * 10 + [95] * 10),
        course(([95] * 9 + [0]) * 6),
        course(([0] * 19 + [95]) * 6),
        course([0, 95]),
    ],
)
def test_serving_starting_and_checkpoints_are_not_starving(card):
    assert starved_workloads(Snapshot(cards=[card])) == []


def test_this_host_over_time(monkeypatch):
    Driver().install(monkeypatch).plug(busy_t4(), gb10(), divided_h200())
    (t4, unified, *slices), _ = read_host(0.003, every_s=0.001)
    assert (activity.mean(t4), activity.peak(t4), unified.unified) == (0, 1032, True)
    assert [card.profile for card in slices] == ["3g.71gb", "2g.35gb", "1g.18gb", "1g.18gb"]


async def test_our_own_queue(lab):
    holder, _ = await lab.block(gpus=len((await lab.client.status()).gpus))
    waiter = await lab.submit(["echo", "hunter2"])
    queue, cards, _ = await asyncio.to_thread(read_queue, state_dir=lab.state.path)
    assert "hunter2" not in repr(queue)
    snapshot = Snapshot(queue=queue, cards=cards)
    assert [(job.name, job.cause) for job in waiting_jobs(snapshot)] == [(waiter, "at_capacity")]
    for card in cards:
        card.samples = [Sample(None, 0, 100)] * 3
    [job] = waiting_jobs(snapshot)
    assert (job.cause, job.holders[0].name) == ("exclusive_allocation", holder)
