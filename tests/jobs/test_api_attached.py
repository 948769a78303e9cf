"""Attached jobs and their leases."""

import json
from contextlib import asynccontextmanager


async def attach(lab, **fields):
    return (await lab.http.post("/jobs", json={"command": ["bash"], "attached": True, **fields})).json()["id"]


@asynccontextmanager
async def lease(lab, job):
    """Gives a function that reads updates up to the first in a given state."""
    async with lab.http.stream("GET", f"/tickets/{job}/lease") as response:
        lines = response.aiter_lines()

        async def until(state):
            while (update := json.loads(await anext(lines)))["ticket"]["state"] != state:
                pass
            return update

        yield until


async def test_the_holder_gets_its_cards_in_turn_and_reports_its_exit(lab):
    _, gate = await lab.block()
    job = await attach(lab)
    async with lease(lab, job) as until:
        assert (await until("waiting"))["env"] is None
        gate.open()
        env = (await until("running"))["env"]
        assert (env["YOURTURN_JOB_ID"], "CUDA_VISIBLE_DEVICES" in env, "PATH" in env) == (job, True, False)
        assert (await lab.http.post(f"/tickets/{job}/exit?code=256")).status_code == 400
        await lab.http.post(f"/tickets/{job}/exit?code=4")
        assert (await until("failed"))["ticket"]["exit_code"] == 4
    assert (await lab.http.post(f"/tickets/{job}/retry")).status_code == 409
    assert (await lab.http.get("/tickets/1/lease")).status_code == 409


async def test_a_lease_that_is_dropped_or_never_taken_ends_the_job(lab, monkeypatch):
    running, waiting = await attach(lab), await attach(lab)
    for job, state in ((waiting, "waiting"), (running, "running")):
        async with lease(lab, job) as until:
            await until(state)
        assert (await lab.client.wait(job)).reason.code == "caller_left"
    monkeypatch.setattr("yourturn.jobs.leases.CONNECT_S", 0)
    assert (await lab.client.wait(await attach(lab))).reason.code == "caller_left"
    assert (await lab.client.status()).gpus[0].state == "free"


async def test_a_holder_that_outstays_its_time_and_its_grace_loses_its_cards(lab, monkeypatch):
    monkeypatch.setattr("yourturn.jobs.leases._REPORT_S", 0)
    await lab.client.drain("0")
    job = await attach(lab, time_s=0.01, grace_s=0.01)
    async with lease(lab, job) as until:
        await lab.client.resume("0")
        assert (await until("failed"))["ticket"]["reason"]["code"] == "time_limit"


async def test_one_that_is_preempted_ends_and_does_not_go_back_in_line(new_lab):
    lab = await new_lab(jobs={"min_run": 0}, tiers={"batch": {"preemptible": True}})
    job = await attach(lab, tier="batch")
    async with lease(lab, job) as until:
        await until("running")
        await attach(lab)
        assert (await until("stopping"))["ticket"]["reason"]["code"] == "preempted"
        assert (await lab.http.post(f"/tickets/{job}/exit?code=129")).json()["state"] == "cancelled"


async def test_a_lease_can_be_taken_up_again_after_a_restart(lab):
    job = await attach(lab)
    async with lease(lab, job) as until:
        before = await until("running")
        await lab.restart()
    async with lease(lab, job) as until:
        assert (await until("running"))["env"] == before["env"]
        assert (await lab.http.post(f"/tickets/{job}/exit?code=0")).json()["state"] == "done"
