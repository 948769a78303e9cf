"""What is booked of the cards, CPUs and memory, and where a job would go. Every amount is an integer."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, islice

from yourturn.core.jobs.job import Needs
from yourturn.core.jobs.layout import Layout, Place, each


@dataclass(slots=True)
class Room:
    layout: Layout
    whole: int = 0  # Cards that a job has to itself.
    shared: Counter[int] = field(default_factory=Counter)  # MiB, by card.
    cpus: Counter[int] = field(default_factory=Counter)  # By node.
    mem_mib: Counter[int] = field(default_factory=Counter)

    def copy(self) -> "Room":
        return Room(self.layout, self.whole, self.shared.copy(), self.cpus.copy(), self.mem_mib.copy())

    def __or__(self, other: "Room") -> "Room":
        """Has free only what both have. It is for looking at, not for booking."""
        if not (other.shared or other.cpus or other.mem_mib):  # The usual case, and much quicker.
            return Room(self.layout, self.whole | other.whole, self.shared, self.cpus, self.mem_mib)
        return Room(
            self.layout,
            self.whole | other.whole,
            self.shared | other.shared,
            self.cpus | other.cpus,
            self.mem_mib | other.mem_mib,
        )

    @property
    def free(self) -> int:
        return self.layout.all & ~(self.whole | sum(self.shared))

    def book(self, needs: Needs, place: Place, sign: int) -> None:
        if not needs.vram_mib:
            self.whole = self.whole | place.cards if sign > 0 else self.whole & ~place.cards
        elif place.cards:
            self.shared[place.cards] += sign * needs.vram_mib
            if not self.shared[place.cards]:
                del self.shared[place.cards]
        for node in place.nodes if needs.cpus or needs.mem_mib else ():
            self.cpus[node] += sign * needs.cpus
            self.mem_mib[node] += sign * needs.mem_mib

    def place(self, needs: Needs, within: int, last: int = 0) -> Place | None:
        """The tightest fit within these cards, for all of a job or none. It takes those in `last` last."""
        if needs.vram_mib:
            return self._share(needs, within, last)
        free, gpus = self.free & within, needs.gpus
        if free.bit_count() < gpus * needs.nodes:
            return None
        options = self.layout.options_among(needs, free)
        if needs.cpus or needs.mem_mib:
            options = [(node, cards) for node, cards in options if self._has_beside(node, needs)]
        if len(options) < needs.nodes:
            return None
        fits = [((cards & last).bit_count(), cards.bit_count(), node, cards) for node, cards in options]
        chosen: dict[int, int] = {}
        for _, count, node, cards in sorted(fits):
            if count > gpus:
                cards = sum(islice(chain(each(cards & ~last), each(cards & last)), gpus))
            chosen.setdefault(node, cards)
            if len(chosen) == needs.nodes:
                return Place(sum(chosen.values()), tuple(sorted(chosen)))
        return None

    def has_cards_for(self, needs: Needs, within: int) -> bool:
        """A quick count. Without them a job has no place, and with them it may."""
        return bool(needs.vram_mib) or (within & ~self.whole).bit_count() >= needs.gpus * needs.nodes

    def left_mib(self, card: int) -> int:
        return 0 if card & self.whole else self.layout.memory_mib(card) - self.shared[card]

    def left_cpus(self, node: int) -> int:
        return self.layout.nodes[node].cpus - self.cpus[node]

    def left_mem_mib(self, node: int) -> int:
        return self.layout.nodes[node].mem_mib - self.mem_mib[node]

    def _has_beside(self, node: int, needs: Needs) -> bool:
        return (not needs.cpus or needs.cpus <= self.left_cpus(node)) and (
            not needs.mem_mib or needs.mem_mib <= self.left_mem_mib(node)
        )

    def _share(self, needs: Needs, within: int, last: int) -> Place | None:
        """A card that is shared already goes first, so that whole ones stay whole."""
        fits = [
            (card not in self.shared, bool(card & last), left_mib, card, node)
            for node, cards in self.layout.options(needs)
            if self._has_beside(node, needs)
            for card in each(cards & within & ~self.whole)
            if (left_mib := self.left_mib(card)) >= needs.vram_mib
        ]
        if not fits:
            return None
        *_, card, node = min(fits)
        return Place(card, (node,))
