"""The lines and the backends, as they are at a scrape."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from yourturn.core.backend import Backend
from yourturn.core.scheduler import Scheduler
from yourturn.core.workload import workload_s
from yourturn.gateway.dispatcher import Dispatcher
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.server.metrics.families import counters, gauge, gauges
from yourturn.types.status import BackendState

_ITEMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)


@dataclass(eq=False)
class Lines(Collector):
    scheduler: Scheduler
    durable: DurableQueue

    def collect(self) -> Iterator[Metric]:
        ledger, tiers = self.scheduler.ledger, self.scheduler.rules.tiers
        yield gauge("waiting", "Requests waiting.", ledger.waiting)
        yield gauge("running", "Requests running.", ledger.running)
        yield gauge("waiting_bytes", "Bodies waiting or being uploaded.", ledger.held_bytes)
        yield gauges("tier_waiting", "Requests waiting.", "tier", {t: ledger.tiers[t].waiting for t in tiers})
        yield gauge("durable_open", "Durable requests not yet ended.", self.durable.backlog.open)
        yield gauge("durable_bytes", "Counted against quotas.", self.durable.quota.used.total())
        if (coverage := self.scheduler.eta_coverage()) is not None:
            yield gauge("eta_coverage", "Share of recent waits within eta_max.", coverage)
        yield from self._by_model()

    def _by_model(self) -> Iterator[Metric]:
        scheduler, now, replicas = self.scheduler, Dispatcher.now(), self._replicas()
        depths = Counter(dict.fromkeys(replicas, 0))
        for line in scheduler.lines.values():
            depths[line.route.model or ""] += len(line.waiting)
        yield gauges("line_waiting", "Requests waiting for a model.", "model", depths)
        up = {model: sum(backend.in_service(now) for backend in some) for model, some in replicas.items()}
        yield gauges("line_backends", "Backends that take work for a model.", "model", up)
        backlog = {(model, tier): 0.0 for model in replicas for tier in scheduler.rules.tiers}
        for (model, tier), seconds in workload_s(scheduler, self.durable.backlog.queues.values()).items():
            backlog[model or "", tier] = seconds
        about = "How long one backend would need for all that is stored, waiting or running."
        yield gauges("backlog_seconds", about, "model tier", backlog)

    def _replicas(self) -> dict[str, set[Backend]]:
        """Models as backends name them, never as callers do. Work that none has claimed is under ""."""
        replicas: dict[str, set[Backend]] = {"": set()}
        for backend in self.scheduler.backends.values():
            for model in (backend.offer.models or [""]) if backend.offer else ():
                replicas.setdefault(model, set()).add(backend)
        for route, line in self.scheduler.lines.items():
            if line.waiting or line.running:
                replicas.setdefault(route.model or "", set()).update(route.backends)
        return replicas


@dataclass(eq=False)
class Backends(Collector):
    scheduler: Scheduler

    def collect(self) -> Iterator[Metric]:
        backends, now = self.scheduler.backends.values(), Dispatcher.now()
        up = {backend.url: backend.in_service(now) for backend in backends}
        yield gauges("backend_up", "1 while it takes work.", "backend", up)
        states = {(b.url, state): b.condition(now) is state for b in backends for state in BackendState}
        yield gauges("backend_state", "1 for the state that it is in.", "backend state", states)
        sizes = {backend.url: backend.window.size for backend in backends}
        yield gauges("backend_window", "Requests it may hold.", "backend", sizes)
        in_flight = {backend.url: backend.window.in_flight for backend in backends}
        yield gauges("backend_in_flight", "Requests it holds.", "backend", in_flight)


@dataclass(eq=False)
class Merging(Collector):
    scheduler: Scheduler

    def collect(self) -> Iterator[Metric]:
        merging = {url: b.sizes for url, b in self.scheduler.backends.items() if b.window.rules.merge}
        items = HistogramMetricFamily("yourturn_merge_size", "Items in a batch.", labels=["backend"])
        for url, sizes in merging.items():
            batches = sizes.batches
            buckets = [(f"{top}.0", sum(n for size, n in batches.items() if size <= top)) for top in _ITEMS]
            total = sum(size * n for size, n in batches.items())
            items.add_metric([url], [*buckets, ("+Inf", batches.total())], total)
        yield items
        fill = {url: sizes.recent_fill.get(0.0) for url, sizes in merging.items()}
        yield gauges("merge_fill", "Recent batches, over max_size.", "backend", fill)
        splits = {url: sizes.splits for url, sizes in merging.items()}
        yield counters("merge_splits", "Batches run again in parts.", "backend", splits)
