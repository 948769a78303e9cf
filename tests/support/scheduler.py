"""A scheduler driven by hand."""

from dataclasses import replace

from yourturn.core.backend import Offer
from yourturn.core.rules import Rules, WindowRules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket, Work
from yourturn.types.tickets import State, Usage


class Bench:
    def __init__(self, slots=1, **rules):
        self.now = 0.0
        self.scheduler = Scheduler(Rules(**{"backends": {"a": WindowRules(slots)}} | rules))
        self.started = []
        for url in self.scheduler.backends:
            self.scheduler.backend_up(url, Offer({"m": "m"}), 0.0)

    def submit(self, user="u", end_user=None, max_wait_s=None, **work):
        work = replace(Work("m", size_bytes=40, text_bytes=40, max_output=10), **work)
        ticket = Ticket("", user, work, end_user, max_wait_s)
        self.scheduler.submit(ticket, self.now)
        self.advance()
        return ticket

    def advance(self, seconds=0.0):
        self.now += seconds
        self.started += [
            ticket for ticket in self.scheduler.advance(self.now) if ticket.state is State.RUNNING
        ]

    def finish(self, after_s=1.0, tokens_out=10):
        """End the oldest running ticket."""
        self.now += after_s
        ticket = next(ticket for ticket in self.started if ticket.state is State.RUNNING)
        self.scheduler.settle(ticket, State.DONE, self.now, usage=Usage(10, tokens_out))
        self.advance()

    def run_out(self):
        while self.scheduler.open:
            self.finish()
        return [ticket.user for ticket in self.started]

    def outlook(self, ticket):
        return self.scheduler.outlook(ticket, self.now)
