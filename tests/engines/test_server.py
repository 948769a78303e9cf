"""Managed engines as real processes under a real server."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.gateway import CHAT, chat
from tests.support.jobs import ME
from yourturn import ConfigError, Refused
from yourturn.config.source import Source

COMMAND = [sys.executable, "-S", str(Path(__file__).with_name("tiny_engine.py"))]


def backend(model="m", **settings):
    return {"command": COMMAND, "env": {"PORT": "{port}"}, "models": [model], "run_as": ME, **settings}


async def ask(lab, model="m"):
    return await lab.web.post(lab.url + CHAT, json=chat(model=model), headers={"X-User": "ann"})


async def test_a_request_starts_it_and_training_has_the_card_before_and_after(new_lab):
    lab = await new_lab(backends=[backend(idle_after="300ms")], jobs={"min_run": 0})
    listed = await lab.web.get(f"{lab.url}/v1/models")
    assert [model["id"] for model in listed.json()["data"]] == ["m"]
    assert (await ask(lab, "other")).status_code == 404
    training, _ = await lab.block(preemptible=True)
    assert (await ask(lab)).status_code == 200
    (engine,) = (await lab.client.status()).engines
    await lab.printed(training, b"started", times=2)
    assert (await lab.client.ticket(engine.job)).reason.code == "scaled_down"
    hours = {row.user: row.gpu_hours for row in (await lab.client.usage()).users}
    assert hours["ann"] > 0 and hours["engine:m"] > 0


async def test_it_is_adopted_after_a_restart_and_restarted_after_a_crash(new_lab):
    lab = await new_lab(backends=[backend()])
    pid = (await ask(lab)).json()["pid"]
    lab.server.engines.nudge()
    await lab.client.status()
    await lab.restart()
    assert (await ask(lab)).json()["pid"] == pid
    (engine,) = (await lab.client.status()).engines
    assert engine.load_s > 0
    os.kill(pid, signal.SIGKILL)
    while (await lab.client.ticket(engine.job)).attempts == 1:
        await lab.jobs.dispatcher.news(lab.jobs.book.open[int(engine.job)], 0.1)
    assert (await ask(lab)).json()["pid"] != pid


async def test_two_models_swap_on_one_card(new_lab):
    lab = await new_lab(backends=[backend(model, swap_after="100ms") for model in "ab"])
    assert [(await ask(lab, model)).status_code for model in "ab"] == [200, 200]
    assert [engine.ready for engine in (await lab.client.status()).engines] == [0, 1]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "sh -c 'echo no weights; exit 3'"}, "exited with code 3"),
        ({"command": "no-such-engine"}, "no-such-engine"),
        ({"command": "sleep 100", "load_timeout": "200ms"}, "load_timeout"),
        ({"gpus": 2}, "needs 2 GPUs"),
    ],
)
async def test_a_command_that_never_becomes_ready_fails_its_requests(new_lab, settings, cause):
    lab = await new_lab(backends=[backend(**settings)])
    reply = await ask(lab)
    assert (reply.status_code, reply.headers["X-Queue-Reason"]) == (503, "cannot_start")
    assert cause in reply.json()["error"]["message"]
    assert cause in (await lab.client.status()).engines[0].detail


async def test_only_an_admin_sees_its_job_and_its_program_in_the_status(new_lab):
    lab = await new_lab(backends=[backend(command="no-such-engine")])
    await ask(lab)
    (engine,) = (await lab.web.get(f"{lab.url}/api/v1/status")).json()["engines"]
    assert (engine["job"], engine["detail"]) == (None, "The engine for m did not become ready.")


@pytest.mark.parametrize("field", ["model", "name"])
async def test_a_stopped_ollama_has_its_tags_and_a_lookup_starts_it(new_lab, field):
    ollama = backend(env={"PORT": "{port}", "OLLAMA_HOST": "127.0.0.1:{port}"})
    lab = await new_lab(backends=[ollama, backend("other")])
    (tag,) = (await lab.web.get(f"{lab.url}/api/tags")).json()["models"]
    assert (tag["name"], len(tag["digest"])) == ("m", 64)
    shown = await lab.web.post(f"{lab.url}/api/show", json={"model": ""} | {field: "m:latest"})
    assert (await ask(lab, "m:latest")).json()["pid"] == shown.json()["pid"]
    assert (await ask(lab, "other:latest")).status_code == 404


async def test_limits_on_users_do_not_bind_it_and_the_status_says_when_it_is_drained(new_lab):
    lab = await new_lab(backends=[backend()], defaults={"max_gpus": 0, "max_tier": "standard"})
    assert (await ask(lab)).status_code == 200
    await lab.client.drain("engine:m")
    await lab.until((await lab.client.status()).engines[0].job, "cancelled")
    assert "is drained" in (await lab.client.status()).engines[0].detail


async def test_no_caller_can_submit_an_engine(lab):
    reply = await lab.http.post("/jobs", json={"command": ["true"], "engine": {"name": "m", "revision": ""}})
    assert reply.status_code == 400


async def test_a_root_server_needs_run_as_and_a_bad_reload_changes_nothing(new_lab, monkeypatch):
    lab = await new_lab(backends=[backend()])
    lab.write(backends=[backend(run_as=None)])
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: 0)
        with pytest.raises((ConfigError, Refused), match="run_as"):
            lab.server.reload()
    assert (await ask(lab)).status_code == 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("backends: [{command: serve, models: [m]}]", "{port}"),
        ("backends: [{command: 'serve {port}'}]", "models is missing"),
        ("backends: [{command: 'serve \"{port}', models: [m]}]", "quote"),
        ("backends: [{command: 'serve {port}', models: [m], url: 'http://a'}]", "not both"),
        ("backends: [{command: 'serve {port}', models: [m], workdir: here}]", "relative"),
        ("backends: [{command: 'serve {port}', models: [m], grace: 2h}]", "at most 1h"),
        ("backends: [{url: 'http://a', replicas: {max: 2}}]", "replicas is for a backend with a command"),
        ("backends: [{command: 'serve {port}', models: [m], tier: gold}]", "no tier 'gold'"),
        ("backends: [{command: 'serve {port}', models: [m], replicas: {min: 3, max: 2}}]", "over max"),
        ("schedules: [{timezone: UTC, hours: 1-2, replicas: {m: {min: 1}}}]", "no command serves 'm'"),
    ],
)
def test_bad_settings_name_their_cause(folder, text, cause):
    (folder / "f").write_text(text)
    with pytest.raises(ConfigError) as raised:
        Source(file=folder / "f").load()
    assert cause in str(raised.value)


def test_a_schedule_changes_min_and_max_and_the_engine_keeps_its_backends(folder):
    (folder / "f").write_text(
        "backends: [{command: 'serve {port}', models: [m], replicas: {min: 1, max: 2}}]\n"
        "schedules: [{timezone: UTC, hours: 9-17, replicas: {m: {min: 3, max: 4}}},"
        " {timezone: UTC, hours: 0-1, replicas: {m: {max: 0}}}]"
    )
    settings = Source(file=folder / "f").load()
    engines = [settings.rules(hour * 3600).engines["m"] for hour in (0, 5, 10)]
    assert [(one.min, one.max, len(one.keys)) for one in engines] == [(0, 0, 4), (1, 2, 4), (3, 4, 4)]
