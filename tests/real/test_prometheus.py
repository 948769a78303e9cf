"""A real Prometheus scrapes a real server, with a mock engine and fake cards."""

import asyncio
import json
import math
import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from testbed import engines
from tests.engines.test_server import ask, backend
from tests.merge.test_requests import EMBED, answer
from tests.support.gateway import CHAT, chat
from tests.support.metrics import exposition

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = {r["alert"]: r for r in yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"][0]["rules"]}
WAITS = 'yourturn_wait_seconds_bucket{tier="standard",le="%s"}'

# For each alert: the labels that it fires with, and each series a minute apart, in trouble and in health.
STORIES = {
    "YourturnDown": ({"job": "yourturn"}, {'up{job="yourturn"}': ("0+0x90", "1+0x90")}),
    "YourturnNoBackend": (
        {"model": "m"},
        {
            'yourturn_line_waiting{model="m"}': ("3+0x90", "3+0x90"),
            'yourturn_line_backends{model="m"}': ("0+0x90", "1+0x90"),
        },
    ),
    "YourturnBackendDown": (
        {"backend": "b"},
        {
            'yourturn_backend_state{backend="b",state="down"}': ("1+0x90", "0+0x90"),
            'yourturn_backend_state{backend="b",state="drained"}': ("0+0x90", "1+0x90"),
        },
    ),
    "YourturnLongWaits": (
        {"tier": "standard"},
        {
            WAITS % "30.0": ("0+80x90", "0+99x90"),
            WAITS % "60.0": ("0+100x90", "0+100x90"),
            WAITS % "+Inf": ("0+100x90", "0+100x90"),
        },
    ),
    "YourturnTurningAway": (
        {},
        {
            'yourturn_refusals_total{reason="line_full"}': ("0+1x90", "0+0x90"),
            'yourturn_refusals_total{reason="rate_limit"}': ("0+0x90", "0+50x90"),
        },
    ),
    "YourturnMissingDeadlines": (
        {},
        {
            'yourturn_deadlines_missed_total{tier="standard"}': ("0+10x90", "0+1x90"),
            'yourturn_tickets_total{state="done"}': ("0+100x90", "0+100x90"),
        },
    ),
    "YourturnEngineFailing": (
        {"engine": "m"},
        {'yourturn_engine_failures_total{engine="m"}': ("0+0.1x90", "0+0x50 1+0x40")},
    ),
    "YourturnGpuUnhealthy": (
        {"state": "unhealthy"},
        {'yourturn_gpus{state="unhealthy"}': ("1+0x90", "0+0x90")},
    ),
    "YourturnIdleGpusWhileJobsWait": (
        {},
        {"yourturn_gpus_idle": ("2+0x90", "2+0x90"), 'yourturn_jobs{state="waiting"}': ("1+0x90", "0+0x90")},
    ),
    "YourturnPreemptingOften": ({}, {"yourturn_preemptions_total": ("0+1x90", "0+0.1x90")}),
    "YourturnForecastsOff": (
        {},
        {
            'yourturn_forecasts_total{outcome="missed"}': ("0+5x90", "0+1x90"),
            'yourturn_forecasts_total{outcome="held"}': ("0+5x90", "0+9x90"),
        },
    ),
    "YourturnLogLinesDropped": ({}, {"yourturn_log_lines_dropped_total": ("0+1x90", "7+0x90")}),
}


@pytest.fixture(scope="module", autouse=True)
def installed():
    engines.install("prometheus")


def promtool(*arguments, given=None):
    command = [engines.CACHE / "prometheus/bin/promtool", *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_in_trouble_and_not_in_health(folder):
    tests = []
    for name, rule in RULES.items():
        labels, series = STORIES[name]
        firing = {"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"]}
        for case, alerts in enumerate([[firing], []]):
            inputs = [{"series": key, "values": values[case]} for key, values in series.items()]
            check = {"eval_time": "60m", "alertname": name, "exp_alerts": alerts}
            tests.append({"interval": "1m", "input_series": inputs, "alert_rule_test": [check]})
    document = {"rule_files": [str(DEPLOY / "alerts.yaml")], "tests": tests}
    (folder / "tests.yaml").write_text(json.dumps(document))
    promtool("check", "rules", DEPLOY / "alerts.yaml")
    promtool("test", "rules", folder / "tests.yaml")


@pytest.fixture
async def lab(new_lab, new_engine):
    engine = await new_engine(models=["my/model"])
    merging = {"url": engine.url, "concurrency": 1, "merge": {"max_size": 2, "max_delay": "20s"}}
    lab = await new_lab(backends=[merging, backend()], jobs={"min_run": 0})
    lab.engine = engine
    return lab


@pytest.fixture
async def query(lab, stack, folder):
    """Starts Prometheus. Returns the numbers that a query gives, once there are some."""
    port, target = engines.free_port(), lab.url.removeprefix("http://")
    config = {
        "global": {"scrape_interval": "250ms"},
        "rule_files": [str(DEPLOY / "alerts.yaml")],
        "scrape_configs": [{"job_name": "yourturn", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "p.yaml").write_text(yaml.safe_dump(config))
    command = engines.HERE / "prometheus.sh", "run", engines.CACHE, port, folder / "p.yaml", folder / "tsdb"
    prometheus = stack.enter_context(engines.child("bash", *command))
    await asyncio.to_thread(prometheus.wait_for, "ready to receive")
    http = await stack.enter_async_context(httpx.AsyncClient(trust_env=False))

    async def query(expression):
        for _ in range(200):
            reply = await http.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression})
            assert reply.status_code == 200, reply.text
            values = [float(row["value"][1]) for row in reply.json()["data"]["result"]]
            if values := list(filter(math.isfinite, values)):
                return values
            await asyncio.sleep(0.1)  # Prometheus announces no scrape.
        pytest.fail(f"no data: {expression}")

    return query


async def traffic(lab, query):
    def send(body, path=CHAT, **headers):
        body = body | {"model": "my/model"}
        return asyncio.ensure_future(lab.web.post(lab.url + path, json=body, headers=headers))

    await lab.until(await lab.submit(), "done")
    await lab.block(preemptible=True)
    assert (await ask(lab)).status_code == 200  # It starts the managed engine, which preempts the job.
    assert (await ask(lab, "unknown")).status_code == 404

    pending = [send({"input": text}, EMBED) for text in "ab"]
    await answer(await lab.engine.next())
    await asyncio.gather(*pending)

    first = send(chat())  # It outlasts another's deadline, so the next ones get forecasts worth scoring.
    seen = await lab.engine.next()
    assert (await send(chat(), **{"X-Queue-Max-Wait": "1s"})).headers["X-Queue-Reason"] == "expired"
    await seen.answer()
    await first
    pending = [send(chat(stream=True)) for _ in range(6)]
    await query("yourturn_waiting == 5")
    for _ in pending:
        await (await lab.engine.next()).answer()
    await asyncio.gather(*pending)


async def test_prometheus_scrapes_and_every_shipped_query_returns_data(lab, query):
    await query('up{job="yourturn"} == 1')
    for rule in RULES.values():  # Before any traffic.
        for selector in re.findall(r"yourturn_\w+(?:{.*?})?", rule["expr"]):
            await query(selector)
    scaler = yaml.safe_load((DEPLOY / "keda.yaml").read_text())["spec"]["triggers"][0]["metadata"]["query"]
    assert await query(scaler) == [0]

    await traffic(lab, query)

    promtool("check", "metrics", given=await exposition(lab))
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    assert len(expressions) > len(panels)
    for expression in expressions:
        await query(expression.replace("$instance", ".*").replace("$__rate_interval", "1m"))
    assert (
        await query("yourturn_preemptions_total")
        == await query("sum(yourturn_deadlines_missed_total)")
        == [1]
    )
    assert (await query(scaler))[0] > 0
