"""One soak: kills in its first quarter, then one process to the end, then quiet and the checks."""

import asyncio
import random
import signal
import time
from contextlib import AsyncExitStack

from tests.real.witnessed import Lab
from tests.soak import growth, live, quiet, stored
from tests.soak.chaos import Chaos
from tests.soak.engine import Engine
from tests.soak.jobs import Jobs
from tests.soak.journal import Journal
from tests.soak.server import PATIENCE_S, Server

_LAG_S = 0.25
_LONGEST_OUTAGE_S = 20  # No engine is away for more than 3 s.
_TICK_S = 0.05
_FAULTS_SHOWN = 20


class Soak:
    """The seed decides what is sent and done. How those interleave is up to the machine."""

    def __init__(self, folder, seconds, seed):
        self.journal, self.samples, self.findings = Journal(), [], []
        self._lab, self._seconds, self._seed = Lab(folder, folder / "s"), seconds, seed
        self._jobs, self._open, self._keeping_up = Jobs(self._lab), {}, asyncio.Event()
        self._kinds = {  # With how many a second, and how many may be open before arrivals are skipped.
            "live requests": (live.ask, 100, 60),
            "callers who vanish": (live.vanish, 3, 5),
            "callers who stop reading": (live.stop_reading, 0.1, 1),
            "durable requests": (stored.durable, 2, 10),
            "batches": (stored.batch, 0.1, 2),
            "jobs": (self._jobs.submit, 0.5, 8),
            "views": (live.watch, 0.2, 1),
        }

    async def run(self):
        try:
            await self._run()
        except (AssertionError, TimeoutError) as error:
            self.journal.expect(False, f"it could not go on: {error!r}")

    async def _run(self):
        journal = self.journal
        async with AsyncExitStack() as stack:
            stack.callback(self._lab.clear)
            engines = [Engine(f"{self._seed} engine {n}", journal) for n in range(2)]
            for engine in engines:
                await engine.start()
                stack.callback(engine.crash)
            server = self.server = Server(self._lab.folder, self._lab.state, journal)
            stack.push_async_callback(server.close)
            chaos = Chaos(server, engines, random.Random(f"{self._seed} chaos"), journal)
            await server.start()
            files_at_start = server.process.num_fds()

            traffic = [asyncio.create_task(self._keep_sending(kind)) for kind in self._kinds]
            traffic.append(asyncio.create_task(self._keep_pacing()))
            stack.callback(lambda: [task.cancel() for task in traffic])
            await chaos.run(self._seconds / 4, steady=False)
            traffic.append(asyncio.create_task(self._keep_sampling()))
            traffic.append(asyncio.create_task(self._keep_expecting_service()))
            await chaos.run(self._seconds, steady=True)
            for task in traffic:
                task.cancel()
            self.findings += [*growth.table(self.samples), ""]
            self.findings += growth.judge(self.samples, journal, self._seconds)

            for engine in engines:
                engine.mishap_share = 0
            await self._finish_callers()
            await stored.delete_strays(server)
            await self._expect_full_service()
            await server.hang_up()
            await quiet.expect_nothing_held(server, engines, files_at_start, journal)
            await asyncio.to_thread(self._jobs.check, journal)
            await server.end(signal.SIGTERM)
            self._lab.check_database()

    def report(self):
        journal = self.journal
        lines = [f"Soak with seed {self._seed}: {journal.elapsed_s:.0f} s, {journal.names:,} user names", ""]
        for topic in (*self._kinds, "engine's mishaps", "done to it"):
            counts = journal.counts[topic]
            parts = ", ".join(f"{outcome} {count:,}" for outcome, count in counts.most_common())
            lines.append(f"{topic:<25}{counts.total():>8,}  {parts}")
        lines += ["", *self.findings, ""]
        if not journal.faults:
            return "\n".join([*lines, "PASSED: nothing was lost, run twice or left held."])
        lines += [f"FAILED, with {len(journal.faults):,} faults:", *journal.faults[:_FAULTS_SHOWN]]
        return "\n".join([*lines, "", "The server's last words:", "".join(self.server.last_words)])

    async def _keep_sending(self, kind):
        (act, rate, most), chance = self._kinds[kind], random.Random(f"{self._seed} {kind}")
        open_, due_at = self._open.setdefault(kind, set()), time.monotonic()
        while True:
            await self._keeping_up.wait()
            await self.server.up.wait()
            due_at = max(due_at, time.monotonic() - 1)
            while due_at <= time.monotonic():
                due_at += chance.expovariate(rate)
                own = random.Random(chance.random())
                if len(open_) < most:
                    open_.add(task := asyncio.create_task(self._one(kind, act, own)))
                    task.add_done_callback(open_.discard)
            await asyncio.sleep(max(_TICK_S, due_at - time.monotonic()))

    async def _keep_pacing(self):
        """On a busy machine, arrivals pause while the server lags. It would never catch up otherwise."""
        while True:
            lagging = asyncio.get_running_loop().call_later(_LAG_S, self._keeping_up.clear)
            await self.server.call("GET", "/healthz")
            lagging.cancel()
            self._keeping_up.set()
            await asyncio.sleep(_LAG_S)

    async def _one(self, kind, act, chance):
        name = self.journal.new_name()
        try:
            self.journal.note(kind, await act(self.server, name, chance))
        except Exception as error:
            self.journal.expect(False, f"{kind}, {name}: {error!r}")

    async def _keep_sampling(self):
        process, journal = self.server.process, self.journal
        served = journal.counts["live requests"]
        before = served["done"]
        while True:
            used = process.memory_info().rss, self.server.panel.blocks, process.num_fds()
            self.samples.append(growth.Sample(journal.elapsed_s, served["done"] - before, *used))
            await asyncio.sleep(0.5)

    async def _keep_expecting_service(self):
        served = self.journal.counts["live requests"]
        while True:
            before = served["done"]
            await asyncio.sleep(_LONGEST_OUTAGE_S)
            if served["done"] == before:
                backends = (await self.server.json("GET", "/api/v1/status"))["backends"]
                self.journal.expect(False, f"nothing was served for {_LONGEST_OUTAGE_S} s: {backends}")

    async def _finish_callers(self):
        if tasks := set().union(*self._open.values()):
            await asyncio.wait(tasks, timeout=PATIENCE_S)
        for kind, open_ in self._open.items():
            self.journal.expect(not open_, f"{len(open_)} {kind} never ended")
        for task in tasks:
            task.cancel()

    async def _expect_full_service(self):
        chance = random.Random(self._seed)
        asked = (live.ask(self.server, self.journal.new_name(), chance) for _ in range(10))
        outcomes = set(await asyncio.gather(*asked))
        self.journal.expect(outcomes == {"done"}, f"with every engine well again, requests got {outcomes}")
