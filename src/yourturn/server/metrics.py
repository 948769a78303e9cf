"""Prometheus metrics. No label holds a name that a caller chose, so the series are bounded."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from yourturn.core.jobs.job import Job
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket
from yourturn.gateway.dispatcher import Dispatcher
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.jobs.queue import JobQueue
from yourturn.jobs.submission import OPEN

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_ITEMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048)
_JOB_SECONDS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._tickets = Counter("yourturn_tickets", "Tickets that have ended.", ["state"], registry=registry)
        self._refusals = Counter(
            "yourturn_refusals", "Calls turned away unserved.", ["reason"], registry=registry
        )
        self._tokens = Counter(
            "yourturn_tokens", "Tokens of ended tickets.", ["direction"], registry=registry
        )
        self._wait = Histogram(
            "yourturn_wait_seconds", "Arrival to start.", ["tier"], buckets=_SECONDS, registry=registry
        )
        self._first_token = Histogram(
            "yourturn_first_token_seconds", "Arrival to first token.", buckets=_SECONDS, registry=registry
        )
        self._aborts = Counter("yourturn_aborts", "Times that ended requests gave way.", registry=registry)
        self._jobs = Counter("yourturn_jobs_ended", "Jobs that have ended.", ["state"], registry=registry)
        self._job_wait = Histogram(
            "yourturn_job_wait_seconds", "Submission to first start.", buckets=_JOB_SECONDS, registry=registry
        )

    def watch(self, durable: DurableQueue, jobs: JobQueue) -> None:
        self.registry.register(_Gauges(durable.gateway.scheduler))
        self.registry.register(_Merging(durable.gateway.scheduler))
        self.registry.register(_DurableGauges(durable))
        self.registry.register(_JobGauges(jobs))

    def job_ended(self, job: Job) -> None:
        self._jobs.labels(job.state).inc()
        if job.first_started_at is not None:
            self._job_wait.observe(job.first_started_at - job.arrived_at)

    def refused(self, code: str) -> None:
        self._refusals.labels(code).inc()

    def ended(self, ticket: Ticket) -> None:
        self._tickets.labels(ticket.state).inc()
        self._aborts.inc(ticket.aborts)
        if ticket.started_at is not None:
            self._wait.labels(ticket.tier).observe(ticket.started_at - ticket.arrived_at)
        elif ticket.reason and ticket.state != "cancelled":
            self.refused(ticket.reason.code)
        if ticket.first_token_at is not None:
            self._first_token.observe(ticket.first_token_at - ticket.arrived_at)
        if ticket.usage:
            self._tokens.labels("in").inc(ticket.usage.tokens_in)
            self._tokens.labels("out").inc(ticket.usage.tokens_out)


class _Gauges(Collector):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def collect(self) -> Iterator[Metric]:
        ledger = self._scheduler.ledger
        yield GaugeMetricFamily("yourturn_waiting", "Tickets waiting.", ledger.waiting)
        yield GaugeMetricFamily("yourturn_running", "Tickets running.", ledger.running)
        yield GaugeMetricFamily(
            "yourturn_waiting_bytes", "Bodies waiting or being uploaded.", ledger.held_bytes
        )
        if (coverage := self._scheduler.eta_coverage()) is not None:
            yield GaugeMetricFamily(
                "yourturn_eta_coverage", "Share of recent waits within eta_max.", coverage
            )

        depths: Tally[str] = Tally()
        for line in self._scheduler.lines.values():
            depths[line.route.model or ""] += len(line.waiting)
        yield _family("line_waiting", "Tickets waiting for a model.", "model", depths)
        tiers = {tier: ledger.tiers[tier].waiting for tier in self._scheduler.rules.tiers}
        yield _family("tier_waiting", "Tickets waiting in a tier.", "tier", tiers)
        backends = self._scheduler.backends.values()
        up = {backend.url: int(backend.in_service(Dispatcher.now())) for backend in backends}
        yield _family("backend_up", "1 while it takes work.", "backend", up)
        yield _family(
            "backend_window", "Requests it may hold.", "backend", {b.url: b.window.size for b in backends}
        )
        in_flight = {backend.url: backend.window.in_flight for backend in backends}
        yield _family("backend_in_flight", "Requests it holds.", "backend", in_flight)


class _Merging(Collector):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def collect(self) -> Iterator[Metric]:
        labels = ["backend"]
        items = HistogramMetricFamily("yourturn_merge_size", "Items in a batch.", labels=labels)
        fill = GaugeMetricFamily("yourturn_merge_fill", "Recent batches, over max_size.", labels=labels)
        splits = CounterMetricFamily("yourturn_merge_splits", "Batches run again in parts.", labels=labels)
        for url, backend in self._scheduler.backends.items():
            if backend.window.rules.merge:
                batches = backend.sizes.batches
                buckets = [
                    (f"{top}.0", sum(n for size, n in batches.items() if size <= top)) for top in _ITEMS
                ]
                total = sum(size * n for size, n in batches.items())
                items.add_metric([url], [*buckets, ("+Inf", batches.total())], total)
                fill.add_metric([url], backend.sizes.recent_fill.get(0.0))
                splits.add_metric([url], backend.sizes.splits)
        yield from (items, fill, splits)


class _DurableGauges(Collector):
    def __init__(self, durable: DurableQueue) -> None:
        self._durable = durable

    def collect(self) -> Iterator[Metric]:
        durable = self._durable
        yield GaugeMetricFamily(
            "yourturn_durable_open", "Durable requests not yet ended.", durable.backlog.open
        )
        yield GaugeMetricFamily(
            "yourturn_durable_bytes", "Counted against quotas.", durable.quota.used.total()
        )


class _JobGauges(Collector):
    def __init__(self, jobs: JobQueue) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        states = dict.fromkeys(map(str, OPEN), 0)
        for (_, _, state), count in self._jobs.scheduler.tally().items():
            states[state] += count
        yield _family("jobs", "Jobs that have not ended.", "state", states)
        cards = Tally(card.state for card in self._jobs.cards.status(lambda _: False))
        yield _family("gpus", "Cards in the pool.", "state", cards)
        if (coverage := self._jobs.scheduler.eta_coverage()) is not None:
            yield GaugeMetricFamily("yourturn_job_eta_coverage", "The same share, for jobs.", coverage)


def _family(name: str, about: str, label: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"yourturn_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
