"""What every executor must do. To hold another to it, add that one to `EXECUTORS`."""

import asyncio
import getpass
import sys
from contextlib import aclosing

import pytest

from yourturn.core.jobs.job import Cause
from yourturn.jobs.executors.base import Attempt, Launch
from yourturn.jobs.executors.local import LocalExecutor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs run only on Linux")

EXECUTORS = [LocalExecutor]
FOREVER = "echo ready; exec sleep 600"


class Bench:
    """Runs attempts of job 1 unless told another. `restart` stands for a new server."""

    def __init__(self, folder, kind=LocalExecutor):
        self.folder, self._kind, self._launched = folder, kind, set()
        self.restart()

    def restart(self):
        self.executor = self._kind(self.folder / "jobs")

    def launch(self, command, job="1", number=1, env=None, **changes):
        self._launched.add(attempt := Attempt(job, number))
        usual = {
            "command": ["sh", "-c", command] if isinstance(command, str) else list(map(str, command)),
            "env": {"PATH": "/usr/bin:/bin", **(env or {})},
            "workdir": str(self.folder),
            "unix_user": getpass.getuser(),
            "signal": "TERM",
            "grace_s": 60,
            "time_limit_s": None,
            "max_log_bytes": 1 << 20,
        }
        return Launch(attempt=attempt, **usual | changes)

    async def start(self, command, until="ready", **changes):
        launch = self.launch(command, **changes)
        await self.executor.start(launch)
        if until:
            await self.printed(until, launch.attempt.job_id)
        return launch.attempt

    async def run(self, command, **changes):
        return await self.executor.wait(await self.start(command, until=None, **changes))

    async def preempt(self, attempt):
        await self.executor.stop(attempt, preempt=True)
        return await self.executor.wait(attempt)

    async def output(self, job="1"):
        return b"".join([piece async for piece in self.executor.log(job, follow=False)]).decode()

    async def printed(self, text, job="1"):
        seen = b""
        async with asyncio.timeout(60), aclosing(self.executor.log(job, follow=True)) as pieces:
            while text.encode() not in seen:
                seen += await anext(pieces)
        return seen.decode()

    async def aclose(self):
        for attempt in self._launched:
            await self.preempt(attempt)


@pytest.fixture(params=EXECUTORS)
async def bench(request, folder, monkeypatch):
    monkeypatch.setattr("yourturn.jobs.executors.local_log.FOLLOW_S", 0.005)
    async with aclosing(Bench(folder, request.param)) as bench:
        yield bench


async def test_a_job_gets_its_folder_and_environment_and_gives_its_output_and_code(bench, monkeypatch):
    monkeypatch.setenv("OF_THE_SERVER", "leaked")
    ending = await bench.run('echo "$PWD $A$OF_THE_SERVER"; cat; echo err >&2; exit 3', env={"A": "é b"})
    assert ending[:3] == (Cause.EXITED, 3, False)
    assert await bench.output() == f"{bench.folder.resolve()} é b\nerr\n"


async def test_arguments_pass_through_no_shell(bench):
    words = ["$HOME", "; false", "*", "", "a\nb", "'\"\\"]
    await bench.run(["printf", "<%s>", *words])
    assert await bench.output() == "".join(f"<{word}>" for word in words)


async def test_a_signal_gives_128_plus_its_number(bench):
    assert (await bench.run("kill -KILL 0"))[:2] == (Cause.EXITED, 137)


@pytest.mark.parametrize(
    ("command", "changes", "code", "detail"),
    [
        (["no-such\x1b[2J"], {}, 127, r"the command 'no-such\x1b[2J' was not found"),
        (["echo hello"], {}, 127, "passes through no shell"),
        (["true"], {"workdir": "/no/such"}, 127, "the folder '/no/such' does not exist"),
        (["/etc/passwd"], {}, 126, "make it executable"),
        (["echo", "a\0b"], {}, 126, "null byte"),
        (["true"], {"unix_user": "no-such-user"}, 126, "no Unix user 'no-such-user'"),
        (["true"], {"signal": "NOPE"}, 126, "no signal 'NOPE'"),
    ],
)
async def test_a_job_that_cannot_start_says_why(bench, command, changes, code, detail):
    ending = await bench.run(command, **changes)
    assert ending[:2] == (Cause.CANNOT_START, code)
    assert detail in ending.detail and detail in await bench.output()


async def test_j9_a_new_server_adopts_an_attempt_and_never_starts_it_again(bench):
    launch = bench.launch("trap 'exit 7' TERM; sleep 600 & echo ready; wait")
    await asyncio.gather(bench.executor.start(launch), bench.executor.start(launch))
    await bench.printed("ready")
    bench.restart()
    await bench.executor.start(launch)
    assert len(await bench.executor.processes(launch.attempt)) == 2
    ending = await bench.preempt(launch.attempt)
    assert ending[:2] == (Cause.STOPPED, 7)

    bench.restart()
    await bench.executor.start(launch)
    assert await bench.preempt(launch.attempt) == ending
    assert (await bench.output()).count("ready") == 1
    assert await bench.executor.processes(launch.attempt) == set()


@pytest.mark.parametrize("cause", [Cause.STOPPED, Cause.LOST])
async def test_an_attempt_that_is_given_up_before_its_start_never_runs(bench, cause):
    launch = bench.launch("echo ran")
    await (bench.preempt if cause is Cause.STOPPED else bench.executor.wait)(launch.attempt)
    for _ in range(2):
        await bench.executor.start(launch)
        assert (await bench.executor.wait(launch.attempt))[:2] == (cause, None)
        bench.restart()
    assert await bench.output() == ""


async def test_a_stop_right_after_the_start_is_not_missed(bench):
    assert (await bench.preempt(await bench.start(FOREVER, until=None)))[:2] == (Cause.STOPPED, 143)


async def test_a_job_that_ignores_its_signal_is_killed_after_the_grace(bench):
    attempt = await bench.start(f"trap '' USR1; {FOREVER}", signal="USR1", grace_s=0.05)
    assert (await bench.preempt(attempt))[:2] == (Cause.STOPPED, 137)
    assert "Killed: still running 0.05 s after SIGUSR1" in await bench.output()


async def test_the_time_limit_needs_no_server(bench):
    attempt = await bench.start(FOREVER, until="time limit", time_limit_s=0.05)
    bench.restart()
    assert (await bench.preempt(attempt))[:2] == (Cause.TIME_LIMIT, 143)


async def test_attempts_share_their_checkpoints_and_log_until_the_job_is_forgotten(bench):
    count = 'cd "$YOURTURN_CHECKPOINT_DIR"; echo >> count; echo "attempt $(wc -l < count)"'
    following = asyncio.create_task(bench.printed("attempt 3"))
    scripts = [count, f'{count}; touch "$YOURTURN_FINISHED_FILE"', count]
    endings = [await bench.run(script, number=number) for number, script in enumerate(scripts, 1)]
    assert [ending.said_finished for ending in endings] == [False, True, False]
    assert await following == await bench.output() == "attempt 1\nattempt 2\nattempt 3\n"

    for _ in range(2):
        await bench.executor.forget("1")
    await bench.run(count)
    assert await bench.output() == "attempt 1\n"


async def test_a_follower_is_told_when_it_has_caught_up(bench):
    await bench.run("echo all")
    async with aclosing(bench.executor.log("1", follow=True)) as pieces:
        assert [await anext(pieces), await anext(pieces)] == [b"all\n", b""]


async def test_a_long_log_keeps_its_start_and_its_end_and_counts_the_rest(bench):
    for number in (1, 2):
        await bench.run(["seq", 20_000], number=number, max_log_bytes=8000)
    whole = "".join(f"{line}\n" for line in range(1, 20_001)) * 2
    start, _, rest = (await bench.output()).partition("\n[yourturn] ")
    note, _, end = rest.partition("\n")
    assert whole.startswith(start) and whole.endswith(end)
    assert len(start) == 1000 and 6000 <= len(end) <= 7000
    assert note.startswith(f"{len(whole) - len(start) - len(end):,} bytes were dropped")


async def test_j8_torchrun_is_given_the_whole_grace(bench):
    show = ["sh", "-c", "echo $TORCH_ELASTIC_SHUTDOWN_TIMEOUT"]
    await bench.run([*show, "torchrun"], grace_s=600)
    warning, timeout = (await bench.output()).splitlines()
    assert timeout == "600" and "Before torch 2.12, torchrun kills its workers 30 s after" in warning

    await bench.run(show, job="2", grace_s=600, env={"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "45"})
    assert await bench.output("2") == "45\n"
