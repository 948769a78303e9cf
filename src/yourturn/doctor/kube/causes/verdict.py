"""One reason to wait, with its fix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from yourturn.doctor.kube.pods import Toleration
from yourturn.doctor.report import Blocked, Cause, Change, Holder

Patch = dict[str, Any]


@dataclass(slots=True)
class Verdict:
    """`spec` and `tolerate` mend the pod's spec, in whichever object that is kept. `changes` mend others."""

    cause: Cause
    message: str
    fix: str | None = None
    waiting_helps: bool | None = False
    spec: Patch = field(default_factory=dict)
    tolerate: list[Toleration] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)

    @property
    def mends(self) -> bool:
        return bool(self.spec or self.tolerate or self.changes)


@dataclass(slots=True)
class Diagnosis:
    """The main verdict is first. The others would still be in the way with that one mended."""

    verdicts: list[Verdict]
    blockers: list[Blocked] = field(default_factory=list)


def some(names: Iterable[str], shown: int = 3) -> str:
    """Like `a, b, c and 4 more`."""
    listed: Sequence[str] = list(names)
    if len(listed) > shown:
        return f"{', '.join(listed[:shown])} and {len(listed) - shown:,} more"
    return f"{', '.join(listed[:-1])} and {listed[-1]}" if len(listed) > 1 else "".join(listed)
