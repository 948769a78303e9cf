"""A real server whose disk is really full."""

import errno
import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.real.witnessed import FOR_EVER_S, Lab, until_started
from yourturn import Refused
from yourturn.types.reasons import Code
from yourturn.types.tickets import State

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")


@pytest.fixture
def cramped(folder):
    """Its state folder is on a disk of 8 MiB. The jobs' own record is not."""
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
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
            with lab.client() as again:
                late += submit_until_refused(lab, again)
                assert again.ticket(waiting).name == "waiting"
                lab.process.kill()
    with lab.client() as client:
        check_ran_once(lab, client, {running: 7, waiting: 3} | dict.fromkeys(late, 0))
    lab.check_database()
