"""A real server that is killed, or whose disk is full. The jobs themselves witness what ran."""

import errno
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from testbed import engines
from yourturn import Client, Refused, Unreachable
from yourturn.config.state import StateDir
from yourturn.types.reasons import Code
from yourturn.types.tickets import State

KILLS = 100
READY = "yourturn is ready"
WITNESS = Path(__file__).with_name("witness.py")
FOR_EVER_S = 3600


class Event(NamedTuple):
    what: str
    name: str
    job: str
    attempt: int
    pid: int
    at: float


class Lab:
    def __init__(self, folder, state):
        self.folder, self.state = folder, StateDir(state)
        (folder / "a.yaml").write_text("{jobs: {min_run: 0s}, defaults: {max_tier: interactive}}")

    @contextmanager
    def server(self):
        flags = (
            "--listen",
            "127.0.0.1:0",
            "--state-dir",
            self.state.path,
            "--config",
            self.folder / "a.yaml",
        )
        with engines.child(sys.executable, "-m", "yourturn", "serve", "--fake-gpus", 5, *flags) as server:
            yield server
        assert "Traceback" not in (output := "".join(server.output)), output

    @contextmanager
    def client(self):
        with self.server() as server:
            server.wait_for(READY)
            self.process = server.process
            yield Client(state_dir=self.state.path)

    def submit(self, client, name, seconds=0.0, exit_code=0, **options):
        use = "share" if options.get("vram") else "whole"
        command = [sys.executable, "-IS", WITNESS, self.folder, name, str(seconds), str(exit_code), use]
        return client.submit(command, name=name, **options).id

    def events(self):
        lines = map(str.split, (self.folder / "record").read_text().splitlines())
        return [Event(what, name, job, int(n), int(pid), float(at)) for what, name, job, n, pid, at in lines]

    def finish(self, job):
        (pid,) = {event.pid for event in self.events() if event.job == job}
        process = psutil.Process(pid)
        process.send_signal(signal.SIGUSR1)
        process.wait(30)

    def check_database(self):
        with closing(sqlite3.connect(self.state.database)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    def clear(self):
        """Jobs outlive their server, and a test that failed."""
        for event in self.events() if (self.folder / "record").exists() else ():
            with suppress(psutil.Error):
                if str(self.folder) in (process := psutil.Process(event.pid)).cmdline():
                    parent = process.parent()
                    process.kill()
                    parent.wait(10)


def until_started(client, job):
    with closing(client.logs(job, follow=True)) as log:
        assert next(log).startswith(b"attempt")


class Order(NamedTuple):
    exit_code: int
    options: dict


class Callers:
    """Keeps the cards full of preemptible work, with more urgent jobs arriving to take them."""

    def __init__(self, lab, chance):
        self._lab, self._chance = lab, chance
        self.orders: dict[str, Order] = {}  # By name, with those that got no answer.
        self.acknowledged: dict[str, str] = {}
        self.cancels: dict[str, State | None] = {}  # By id: the answer, if there was one.

    def act(self, client):
        chance = self._chance
        tickets = list(client.tickets(kind="job"))
        batch = [ticket for ticket in tickets if ticket.tier == "batch"]
        if batch and chance.random() < 0.03:
            job = chance.choice(batch).id
            self.cancels.setdefault(job)
            self.cancels[job] = client.cancel(job).state
        elif len(batch) < 6:
            size = chance.choice([{"gpus": 1}, {"gpus": 1}, {"gpus": 2}, {"vram": "10G"}])
            self._submit(client, chance.uniform(0.1, 2.5), 0, tier="batch", preemptible=True, **size)
        elif len(tickets) - len(batch) < 3 and chance.random() < 0.3:
            kinds = [{}, {"gpus": 2}, {"gpus": 0}, {"vram": "10G"}, {"retries": 1}, {"array": "0-2"}]
            self._submit(client, chance.uniform(0, 0.6), chance.choice([0, 0, 3, 42]), **chance.choice(kinds))

    def _submit(self, client, seconds, exit_code, **options):
        name = f"n{len(self.orders)}"
        self.orders[name] = Order(exit_code, options)
        self.acknowledged[name] = self._lab.submit(client, name, seconds, exit_code, **options)


def crash(lab, callers, chance, start_s):
    """One life of the server. One in five ends while it is still starting or recovering."""
    with lab.server() as server:
        if chance.random() < 0.2:
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(start_s * chance.uniform(0.6, 1.1))
            server.process.kill()
        else:
            server.wait_for(READY)
            client = Client(state_dir=lab.state.path)
            threading.Timer(chance.uniform(0, 0.9), server.process.kill).start()
            with suppress(Unreachable):
                while True:
                    callers.act(client)
                    with suppress(subprocess.TimeoutExpired):
                        server.process.wait(0.02)
        assert server.process.wait(10) == -signal.SIGKILL, "".join(server.output)
    return time.time()


def check_job(ticket, order, events, cancels):
    about = f"{ticket}\n{events}"
    starts = [event.attempt for event in events if event.what == "started"]
    assert starts == sorted(set(starts)), about
    assert len(events) == 2 * len(starts), about
    if cancels.get(ticket.id) in (State.CANCELLED, State.STOPPING) or ticket.state is State.CANCELLED:
        assert (ticket.state, ticket.id in cancels) == (State.CANCELLED, True), about
        return
    state = State.FAILED if order.exit_code else State.DONE
    assert (ticket.state, ticket.exit_code) == (state, order.exit_code), about
    assert (events[-1].what, events[-1].attempt) == ("finished", ticket.attempts), about
    if order.options.get("preemptible"):
        assert ticket.attempts == 1 + ticket.job.preemptions, about
    else:
        retries = order.options.get("retries", 0) if order.exit_code else 0
        assert starts == list(range(1, retries + 2)), about


@pytest.fixture
def lab(folder):
    lab = Lab(folder, folder / "s")
    yield lab
    lab.clear()


@pytest.mark.timeout(900)
def test_j9_a_hundred_kills_lose_no_job_and_run_none_twice(lab):
    seed = int(os.environ.get("CRASH_SEED", "1"))
    callers, moments = Callers(lab, random.Random(seed)), random.Random(seed)
    began = time.monotonic()
    with lab.client() as client:
        start_s = time.monotonic() - began
        survivor = lab.submit(client, "survivor", FOR_EVER_S, 7)
        callers.orders["survivor"], callers.acknowledged["survivor"] = Order(7, {}), survivor
        until_started(client, survivor)

    kills = [crash(lab, callers, moments, start_s) for _ in range(KILLS)]

    with lab.client() as client:
        assert client.ticket(survivor).state is State.RUNNING
        lab.finish(survivor)
        stored = [client.wait(ticket.id, timeout=120) for ticket in list(client.tickets(state="all"))]
        ids = {ticket.name: ticket.id for ticket in stored}
        assert len(ids) == len(stored)
        assert callers.acknowledged.items() <= ids.items()
        jobs = []
        for ticket in stored:
            is_array = "array" in callers.orders[ticket.name].options
            members = list(client.tickets(array=ticket.id, state="all")) if is_array else [ticket]
            assert len(members) == (3 if is_array else 1)
            jobs += members
        assert {card.state for card in client.status().gpus} == {"free"}
    lab.check_database()

    events, by_job = lab.events(), defaultdict(list)
    assert [event for event in events if event.what.startswith("clash")] == []
    for event in events:
        by_job[event.job].append(event)
    assert {(event.job, event.name) for event in events} <= {(job.id, job.name) for job in jobs}
    for job in jobs:
        check_job(job, callers.orders[job.name], by_job[job.id], callers.cancels)

    runs = [run for own in by_job.values() for run in zip(own[::2], own[1::2], strict=True)]
    outlived = sum(any(start.at < kill < end.at for kill in kills) for start, end in runs)
    preemptions = sum(job.job.preemptions for job in jobs)
    print(f"{len(jobs)} jobs, {len(runs)} runs, {outlived} across a kill, {preemptions} preemptions")
    assert min(outlived, preemptions) >= KILLS // 10, "The kills met too little going on to show anything."


@pytest.fixture
def cramped(folder):
    """Its state folder is on a disk of 8 MiB. The jobs' own record is not."""
    (disk := folder / "disk").mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True)
    if mount.returncode:
        pytest.skip(f"A small disk cannot be mounted here: {mount.stderr.decode()}")
    lab = Lab(folder, disk / "s")
    yield lab
    lab.clear()
    subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def full_disk(lab):
    filler = lab.state.path.parent / "filler"
    with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        while True:
            file.write(bytes(4096))
    yield
    filler.unlink()


def submit_until_refused(lab, client, **options):
    """The database may have a little room left in its own files."""
    accepted = []
    with pytest.raises(Refused) as refusal:
        for number in range(2000):
            accepted.append(lab.submit(client, f"late{number}", **options))
    assert (refusal.value.reason.code, refusal.value.status) == (Code.STORAGE_FULL, 507)
    assert "full" in str(refusal.value)
    return accepted


def check_ran_once(lab, client, exit_codes):
    assert {job: client.wait(job, timeout=60).exit_code for job in exit_codes} == exit_codes
    assert {ticket.id for ticket in client.tickets(state="all")} == exit_codes.keys()
    expected = [(job, what) for job in exit_codes for what in ("started", "finished")]
    assert sorted((event.job, event.what) for event in lab.events()) == sorted(expected)


def test_a_full_disk_refuses_new_work_and_the_rest_goes_on_when_there_is_room(cramped):
    lab = cramped
    with lab.client() as client:
        running = lab.submit(client, "running", FOR_EVER_S, 7, gpus=5)
        waiting = lab.submit(client, "waiting", 0, 3)
        until_started(client, running)
        with full_disk(lab):
            late = submit_until_refused(lab, client)
            assert client.ticket(running).state is State.RUNNING
            assert client.status().jobs.waiting == 1 + len(late)
            lab.finish(running)
            late += submit_until_refused(lab, client)
        late.append(lab.submit(client, "afterwards"))
        check_ran_once(lab, client, {running: 7, waiting: 3} | dict.fromkeys(late, 0))
    lab.check_database()


def test_a_server_that_is_killed_on_a_full_disk_loses_nothing(cramped):
    lab = cramped
    with lab.client() as client:
        running = lab.submit(client, "running", FOR_EVER_S, 7, gpus=5)
        waiting = lab.submit(client, "waiting", 0, 3)
        until_started(client, running)
        with full_disk(lab):
            late = submit_until_refused(lab, client)
            lab.process.kill()
            lab.process.wait()
            lab.finish(running)
            with lab.server() as again:  # It may serve, or say why it cannot.
                again.wait_for(f"{READY}|full|No space")
                again.process.kill()
    with lab.client() as client:
        check_ran_once(lab, client, {running: 7, waiting: 3} | dict.fromkeys(late, 0))
    lab.check_database()
