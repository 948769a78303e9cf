"""What the local executor does about processes, disks and its own death."""

import asyncio
import errno
import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.jobs.test_executor import FOREVER, bench, pytestmark  # noqa: F401
from yourturn.core.jobs.job import Cause
from yourturn.jobs.executors import local, supervised
from yourturn.jobs.executors.local_log import read_log
from yourturn.jobs.supervisor.files import Record
from yourturn.jobs.supervisor.log import Log

# ruff: noqa: F811

# A daemon: orphaned, in its own session, deaf to the signal, with none of the job's environment or output.
ESCAPE = """(setsid env -i sh -c 'trap "" TERM; echo $$; exec sleep 600 <&- >&- 2>&-' &) | cat"""


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def supervisor_of(bench, attempt):
    pids = await bench.executor.processes(attempt)
    (pid,) = {psutil.Process(pid).ppid() for pid in pids} - pids
    return psutil.Process(pid)


async def test_no_process_survives_a_job_that_exits(bench):
    assert (await bench.run(ESCAPE))[:2] == (Cause.EXITED, 0)
    assert not alive(int(await bench.output()))


@pytest.mark.parametrize(
    ("victim", "cause", "detail"),
    [
        (None, Cause.STOPPED, ""),
        (signal.SIGKILL, Cause.LOST, "killed"),
        (signal.SIGTERM, Cause.LOST, "shuts"),
    ],
)
async def test_no_process_survives_a_stop_or_the_supervisor(bench, victim, cause, detail):
    bystander = await bench.start(FOREVER, job="2")
    attempt = await bench.start(f"{ESCAPE}; {FOREVER}", grace_s=0.05)
    pids = await bench.executor.processes(attempt)
    assert len(pids) == 2
    if victim:
        (await supervisor_of(bench, attempt)).send_signal(victim)
    ending = await (bench.executor.wait if victim else bench.preempt)(attempt)
    assert ending.cause is cause and detail in (ending.detail or "")
    assert not any(map(alive, pids))
    assert await bench.executor.processes(bystander)


async def test_a_shell_that_dies_of_the_signal_has_it_passed_on(bench):
    (bench.folder / "train").write_text("trap 'echo saved; exit' TERM; sleep 600 & echo ready; wait")
    attempt = await bench.start("sh -c 'sh train; echo inner'; echo outer")
    assert (await bench.preempt(attempt))[:2] == (Cause.STOPPED, 143)
    assert (await bench.output()).endswith("to end.\nsaved\n")


async def test_after_a_reboot_a_job_is_lost_and_nothing_is_killed_by_its_old_numbers(bench):
    attempt = await bench.start(FOREVER, job="2")
    with (bench.folder / "jobs/2/1.record").open() as file:
        running = Record.read(file.fileno())
    launch = bench.launch("echo ran")
    (bench.folder / "jobs/1").mkdir()
    with (bench.folder / "jobs/1/1.record").open("w") as file:
        running._replace(boot="an earlier one").write(file.fileno())

    await bench.executor.start(launch)
    assert (await bench.preempt(launch.attempt))[:4] == (Cause.LOST, None, False, "the machine restarted")
    assert await bench.executor.processes(launch.attempt) == set() and await bench.output() == ""
    assert await bench.executor.processes(attempt)


async def test_a_start_that_was_cut_short_or_found_no_room_is_made_good(bench, monkeypatch):
    def no_room(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    launch = bench.launch("echo ran")
    for step in ("os.mkfifo", "os.pwrite", "subprocess.Popen"):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(step, no_room)
            await bench.executor.start(launch)
        bench.restart()
    await bench.executor.start(launch)
    assert (await bench.executor.wait(launch.attempt)).exit_code == 0
    assert await bench.output() == "ran\n"


async def test_a_supervisor_that_cannot_load_is_reported(bench, monkeypatch, caplog):
    monkeypatch.setattr(supervised, "_PROGRAM", "open(0).read(1); raise SystemExit('broken')")
    attempt = await bench.start("true", until=None)
    waiting = asyncio.create_task(bench.executor.wait(attempt))
    await bench.output()
    await bench.executor.stop(attempt, preempt=False)
    assert (await waiting).cause is Cause.LOST and "broken" in caplog.text


async def test_a_damaged_record_is_not_run_again(bench):
    await bench.run("echo ran")
    (bench.folder / "jobs/1/1.record").write_bytes(b'{"superv\xff')
    assert "damaged" in (await bench.run("echo ran")).detail
    assert await bench.output() == "ran\n"


async def test_a_job_inherits_no_file_or_ignored_signal(bench):
    before = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    try:
        await bench.run("ls /proc/$$/fd; exec grep -E 'Sig(Ign|Blk)' /proc/self/status")
    finally:
        signal.signal(signal.SIGQUIT, before)
    *rest, ignored = (await bench.output()).split()
    assert rest == ["0", "1", "2", "SigBlk:", "0" * 16, "SigIgn:"]
    # glibc keeps 32 and 33 to itself, and ignores them in whatever it spawns, as for make.
    assert not [number for number in signal.valid_signals() if int(ignored, 16) >> (number - 1) & 1]


async def test_secrets_reach_only_the_job_and_its_files_are_private(bench):
    attempt = await bench.start(FOREVER, env={"TOKEN": "hunter2"})
    supervisor = await supervisor_of(bench, attempt)
    assert "hunter2" not in str([supervisor.environ(), supervisor.cmdline()])
    for path in (bench.folder / "jobs/1").rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert not path.is_file() or b"hunter2" not in path.read_bytes()


async def test_forgetting_follows_no_link_and_removes_read_only_folders(bench):
    (kept := bench.folder / "kept").mkdir(0o750)
    (kept / "file").touch()
    await bench.run(f'cd "$YOURTURN_CHECKPOINT_DIR"; ln -s {kept} link; mkdir a; touch a/b; chmod 0 a')
    await bench.executor.forget("1")
    assert list((bench.folder / "jobs").iterdir()) == []
    assert (kept / "file").exists() and stat.S_IMODE(kept.stat().st_mode) == 0o750
    with pytest.raises(ValueError, match="not a job's id"):
        await bench.executor.forget("../kept")


async def test_waiting_takes_no_thread(bench):
    attempt = await bench.start(FOREVER)
    threads = threading.active_count()
    waits = [asyncio.create_task(bench.executor.wait(attempt)) for _ in range(200)]
    assert await bench.executor.processes(attempt) and await bench.output() == "ready\n"
    assert threading.active_count() <= threads + 2 and not any(wait.done() for wait in waits)
    assert set(await asyncio.gather(*waits, bench.preempt(attempt))) == {await waits[0]}


async def test_output_that_the_disk_refuses_is_counted_where_it_is_missing(folder, monkeypatch):
    def no_room(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    log = Log(folder, 1000)
    for kept in (b"first", b"second"):
        log.write(kept)
        with monkeypatch.context() as patch:
            patch.setattr(os, "write", no_room)
            for _ in kept:
                log.write(b"ab")
    lines = b"".join([piece async for piece in read_log(folder, follow=False)]).decode().splitlines()
    assert [line[:19] for line in lines] == ["first", "[yourturn] 10 bytes", "second", "[yourturn] 12 bytes"]
    assert len(list(folder.iterdir())) == 3


def test_the_supervisor_and_checkpoint_load_only_a_little_of_the_standard_library():
    program = (
        f"import sys; sys.path.append({str(Path(local.__file__).parents[3])!r}); "
        "import yourturn.jobs.supervisor.main, yourturn.checkpoint; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-I", "-S", "-c", program], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"__main__", "yourturn"}
    assert not {"asyncio", "dataclasses", "logging", "subprocess"}.intersection(loaded)
