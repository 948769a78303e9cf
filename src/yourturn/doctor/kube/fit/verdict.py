"""Where one pod fits."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from yourturn.doctor.kube.fit.blockers import Blocker

Found = list[tuple[str, Blocker]]  # By node name.


@dataclass(slots=True)
class Verdict:
    nodes: dict[str, list[Blocker]]  # Every failing filter of each node, those that fail `everywhere` too.
    everywhere: list[Blocker] = field(default_factory=list)  # No choice of node would mend these.
    unknown: list[str] = field(default_factory=list)  # What could not be checked. It blocks nothing.

    @property
    def fits(self) -> list[str]:
        return [name for name, blockers in self.nodes.items() if not blockers]

    def block(self, found: Iterable[tuple[str, Blocker]]) -> None:
        nodes = self.nodes
        for name, blocker in found:
            nodes[name].append(blocker)

    def block_everywhere(self, blocker: Blocker) -> None:
        self.everywhere.append(blocker)
        self.block((name, blocker) for name in self.nodes)

    def cannot_tell(self, what: str) -> None:
        if what not in self.unknown:
            self.unknown.append(what)
