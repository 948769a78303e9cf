"""How a real server with 8 fake cards answers while 10,000 jobs wait.

usage: python -m benchmarks.jobs

Fifty users submit 4,000 single jobs and 60 arrays of 100, in several sizes. The server runs with a timer
round each scheduling pass and a heartbeat on its event loop. Beside each longest time is the longest in CPU
time of the loop's thread, which a busy machine does not add to.
"""

import asyncio
import gc
import getpass
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from testbed import engines
from yourturn import Client

USERS, SINGLES, ARRAYS, ARRAY_SIZE, CARDS = 50, 4000, 60, 100, 8
SIZES = [{"gpus": count} for count in (1, 1, 1, 1, 1, 1, 2, 2, 4, 8)] + [{"vram": "6G"}, {"vram": "10G"}]
ESTIMATES = [None, "10m", "2h", "1d"]
JOB = ["bash", "-c", "trap 'exit 0' USR1; echo $$ $EPOCHREALTIME; sleep 3600 & wait"]
TURNS, CALLS = 60, 15
BEAT_S = 0.001


def serve_timed() -> None:
    """`yourturn serve`, which on SIGUSR1 prints its longest times since the last one."""
    from yourturn.cli import main
    from yourturn.core.jobs.scheduler import JobScheduler
    from yourturn.server import process

    longest: dict[str, tuple[float, float]] = defaultdict(lambda: (0.0, 0.0))
    advance, serve, began = JobScheduler.advance, process.serve, {}

    def start(what: str) -> None:
        began[what] = time.perf_counter(), time.thread_time()

    def stop(what: str) -> None:
        (wall, cpu), (most_wall, most_cpu) = began[what], longest[what]
        longest[what] = max(most_wall, time.perf_counter() - wall), max(most_cpu, time.thread_time() - cpu)

    def timed_advance(scheduler: JobScheduler, now: float) -> Any:
        start("pass")
        changed = advance(scheduler, now)
        stop("pass")
        return changed

    def beat() -> None:
        stop("loop")
        start("loop")
        asyncio.get_running_loop().call_later(BEAT_S, beat)

    def report() -> None:
        print("longest", json.dumps([longest.pop(what, None) for what in ("pass", "loop", "gc")]), flush=True)

    async def timed_serve(*arguments: Any) -> None:
        process.on_signals(report, "SIGUSR1")
        start("loop")
        beat()
        await serve(*arguments)

    gc.callbacks.append(lambda phase, _: (start if phase == "start" else stop)("gc"))
    JobScheduler.advance, process.serve = timed_advance, timed_serve
    main()


@contextmanager
def timed_server(state: str) -> Iterator[engines.Child]:
    flags = ("--fake-gpus", CARDS, "--listen", "127.0.0.1:0", "--state-dir", state)
    with engines.child(sys.executable, "-m", "benchmarks.jobs", "serve", *flags) as server:
        server.wait_for("yourturn is ready")
        longest_times(server)
        try:
            yield server
        except Exception as error:
            error.add_note("".join(server.output))
            raise


def longest_times(server: engines.Child) -> str:
    server.process.send_signal(signal.SIGUSR1)
    times = json.loads(server.wait_for(r"^longest (.*)")[1])
    return " | ".join(f"{pair[0] * 1000:.1f} ({pair[1] * 1000:.1f})" if pair else "none" for pair in times)


def submit(client: Client, **options: Any) -> str:
    return client.submit(JOB, workdir="/", env={"LC_ALL": "C"}, **options).id


def new_user(admin: Client, name: str, state: str) -> Client:
    unix_user = "nobody" if os.geteuid() == 0 else getpass.getuser()
    return Client(key=admin.add_key(name, unix_user=unix_user).key, state_dir=state)


def fill(admin: Client, state: str) -> None:
    chance = random.Random(1)
    users = [new_user(admin, f"u{number}", state) for number in range(USERS)]
    arrays = [None] * SINGLES + [f"1-{ARRAY_SIZE}"] * ARRAYS
    chance.shuffle(arrays)
    orders = [
        chance.choice(SIZES)
        | {"array": array, "estimate": chance.choice(ESTIMATES), "name": f"run{chance.randrange(5)}"}
        for array in arrays
    ]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda user, order: submit(user, **order), chance.choices(users, k=len(orders)), orders)
        )


def running(client: Client) -> set[str]:
    return {job for card in client.status().gpus for job in card.jobs}


def pid_and_start(client: Client, job: str) -> tuple[int, float]:
    with closing(client.logs(job, follow=True)) as log:
        pid, at = next(log).split()
    return int(pid), float(at)


def turn_over(client: Client) -> list[float]:
    """From telling a job to exit until the next one's command runs, where its cards let one start."""
    chance, gaps = random.Random(1), []
    for _ in range(TURNS):
        before = running(client)
        job = chance.choice(sorted(before))
        pid, _ = pid_and_start(client, job)
        freed_at = time.time()
        os.kill(pid, signal.SIGUSR1)
        time.sleep(0.3)  # noqa: TID251 - calls of ours would compete with the start.
        client.wait(job)
        if starts := [pid_and_start(client, new)[1] for new in running(client) - before]:
            gaps.append(min(starts) - freed_at)
    return gaps


def wall_times(state: str, *command: object) -> list[float]:
    times = []
    for _ in range(CALLS):
        began = time.perf_counter()
        env = os.environ | {"YOURTURN_STATE_DIR": state}
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, env=env)
        times.append(time.perf_counter() - began)
    return times


def stop_jobs(client: Client) -> None:
    for card in client.status().gpus:
        client.drain(card.id)
    for job in running(client):
        client.cancel(job)
        client.wait(job)


def measure(server: engines.Child, client: Client, state: str) -> dict[str, list[float]]:
    def during(what: str, act: Callable[[], Any]) -> Any:
        result = act()
        print(f"| {what} | {longest_times(server)} |", flush=True)
        return result

    print("| during | longest pass, ms (CPU) | longest loop stall | longest garbage collection |")
    print("|---|---|---|---|")
    during("10,000 jobs arriving", lambda: fill(client, state))
    times = {"cards free to the next command running": during("jobs ending", lambda: turn_over(client))}
    yourturn = Path(sys.executable).with_name("yourturn")
    last = client.line(200, state="waiting").tickets[-1].id
    for verb in (["ls"], ["status"], ["why", last]):
        name = f"`yourturn {verb[0]}`"
        times[name] = during(name, lambda verb=verb: wall_times(state, yourturn, *verb))
    times["`python -c pass`"] = wall_times(state, sys.executable, "-c", "pass")
    newcomer = new_user(client, "newcomer", state)
    during("dry runs", lambda: [newcomer.submit(JOB, dry_run=True) for _ in range(CALLS)])
    array = during("an array of 4,000 arriving", lambda: submit(client, array="1-4000"))
    during("that array being cancelled", lambda: client.cancel(array))
    first = submit(client, gpus=CARDS, tier="batch")
    array = during("4,000 dependents arriving", lambda: submit(client, array="1-4000", after=first))
    during("the job they await being cancelled", lambda: (client.cancel(first), client.wait(array)))
    return times


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed command is not compiled at every call.
    with tempfile.TemporaryDirectory() as state:
        Path(state).chmod(0o755)  # Jobs reach their checkpoint folders through it.
        with timed_server(state) as server:
            client = Client(state_dir=state)
            try:
                times = measure(server, client, state)
            finally:
                stop_jobs(client)
        began = time.perf_counter()
        with timed_server(state):
            times[f"a restart with {client.status().jobs.waiting:,} waiting"] = [time.perf_counter() - began]
    print("\n| time of | count | median, ms | longest, ms |\n|---|---|---|---|")
    for name, some in times.items():
        print(f"| {name} | {len(some)} | {statistics.median(some) * 1000:,.0f} | {max(some) * 1000:,.0f} |")


if __name__ == "__main__":
    serve_timed() if sys.argv[1:2] == ["serve"] else main()
