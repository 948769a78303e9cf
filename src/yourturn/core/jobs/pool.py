"""The cards as they are now: which can be used, and which jobs hold them."""

from collections.abc import Sequence
from functools import lru_cache

from yourturn.core.jobs.board import Board
from yourturn.core.jobs.job import Guess, Job, Needs, Node
from yourturn.core.jobs.layout import Layout, Place
from yourturn.core.jobs.room import Room
from yourturn.core.rules import Rules


class Pool:
    def __init__(self, rules: Rules) -> None:
        self.layout = Layout(())
        self.board = Board(rules, Room(self.layout))
        self.running: dict[Job, Place] = {}  # Those that are stopping too.
        self.preemptible: dict[Job, None] = {}  # Of those.
        self.labels: dict[str, str] = {}  # What messages call each card.
        self.drained: set[str] = set()
        self.troubles: dict[str, str] = {}
        self.usable = 0
        self.set_nodes(())

    @property
    def size(self) -> int:
        return len(self.layout.cards)

    def empty(self) -> Board:
        return Board(self.board.rules, Room(self.layout))

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        """A job whose card has gone runs on, and has it again if it returns."""
        self.layout = Layout(nodes)
        self._place_when_empty = lru_cache(1024)(Room(self.layout).place)
        running, self.running, self.board = self.running, {}, self.empty()
        for job in running:
            self.book(job, self.layout.place(job.bookings))
        self.review()

    def review(self) -> None:
        """Call it after changing `drained` or `troubles`."""
        self.usable = self.layout.all & ~self.layout.find(self.drained | self.troubles.keys())

    def has_place(self, needs: Needs, within: int) -> bool:
        """Once every job has ended."""
        return self._place_when_empty(needs, within) is not None

    def could_run(self, job: Job, within: int) -> bool:
        """The same, within the reserves."""
        reserves = self.board.rules.reserves or self.board.rules.reserved_gpus
        return self.has_place(job.needs, within) and (not reserves or bool(self.empty().fit(job, within)))

    def book(self, job: Job, place: Place) -> None:
        self.running[job] = place
        self.board.book(job, place)
        if job.preemptible:
            self.preemptible[job] = None

    def release(self, job: Job) -> None:
        self.board.release(job, self.running.pop(job))
        self.preemptible.pop(job, None)
        job.sheltered, job.guess = False, Guess()

    def shelter(self) -> None:
        """A tier's reserve is filled by its jobs that cannot be preempted, and then by its oldest."""
        for job in self.preemptible:
            job.sheltered = False
        if self.preemptible and (reserves := self.board.rules.reserves):
            board = self.empty()
            jobs = [job for job in self.running if job.tier in reserves and job.milli_gpus and not job.stop]
            for job in sorted(jobs, key=lambda job: (job.preemptible, job.started_at or 0.0)):
                job.sheltered = board.owed_to(job.tier) > 0
                board.book(job, self.running[job])

    def holders(self, card_id: str) -> list[Job]:
        card = self.layout.find([card_id])
        return [job for job, place in self.running.items() if place.cards & card]

    def booked_mib(self, card_id: str) -> int:
        """By the jobs that share it."""
        return self.board.room.shared[self.layout.find([card_id])]
