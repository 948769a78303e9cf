"""A scheduler driven by hand."""

from dataclasses import replace

from yourturn.core.backend import Offer
from yourturn.core.rules import TIERS, BackendRules, Rules, UserRules
from yourturn.core.scheduler import Scheduler
from yourturn.core.ticket import Ticket, Work
from yourturn.types.tickets import State, Usage


class Bench:
    def __init__(self, slots=1, models="m", **rules):
        self.now = 0.0
        self.scheduler = Scheduler(Rules(**{"backends": {"a": BackendRules(slots)}} | rules))
        self.started = []
        for url in self.scheduler.backends:
            self.scheduler.backend_up(url, Offer({model: model for model in models}), 0.0)

    def submit(self, user="u", end_user=None, max_wait_s=None, *, tier=None, boost=False, **work):
        work = replace(Work("m", size_bytes=40, text_bytes=40, max_output=10), **work)
        ticket = Ticket("", user, work, end_user, max_wait_s, asked_tier=tier, wants_boost=boost)
        self.scheduler.submit(ticket, self.now)
        self.advance()
        return ticket

    def advance(self, seconds=0.0):
        self.now += seconds
        self.started += [
            ticket for ticket in self.scheduler.advance(self.now) if ticket.state is State.RUNNING
        ]

    @property
    def running(self):
        return [ticket for ticket in dict.fromkeys(self.started) if ticket.state is State.RUNNING]

    def finish(self, after_s=1.0, tokens_out=10, ticket=None):
        """End a running ticket, by default the oldest."""
        self.now += after_s
        ticket = ticket or self.running[0]
        self.scheduler.settle(ticket, State.DONE, self.now, usage=Usage(10, tokens_out))
        self.advance()

    def run_out(self):
        while self.scheduler.open:
            self.finish()
        return [ticket.user for ticket in self.started]

    def outlook(self, ticket):
        return self.scheduler.outlook(ticket, self.now)

    def why(self, ticket):
        """Its reason's code, whether it waits or has ended."""
        return (ticket.reason if ticket.ended else self.outlook(ticket)[1]).code

    def configure(self, **changes):
        self.scheduler.configure(replace(self.scheduler.rules, **changes), self.now)
        self.advance()


def tiers(**changes):
    return TIERS | {name: replace(TIERS[name], **fields) for name, fields in changes.items()}


ANY_TIER = UserRules(max_tier="interactive")
