"""Each card's recent samples, and what the doctor makes of them."""

from collections import deque
from collections.abc import Collection

from msgspec.structs import replace

from yourturn.doctor import activity
from yourturn.doctor.cards import Card, Sample
from yourturn.doctor.findings import findings, watched
from yourturn.types.jobs import GpuStatus
from yourturn.types.pulse import CardFinding

SAMPLE_S = 5.0

_KEPT = 60
_FEWEST = 12  # A minute, since a job that has just started is still loading.
_FIXES = {
    "allocated_idle": "Ask its holder whether it is still needed, or cancel the job.",
    "used_unallocated": "`nvidia-smi` names the process. Start such work with `yourturn run`.",
    "starved": "It may be waiting for data. `yourturn doctor` looks for the cause.",
}


class CardLog:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=_KEPT)
        self._holders: Collection[str] = ()
        self._theirs = 0  # How many samples the present holders account for.

    def add(self, card: GpuStatus, now: float) -> None:
        """`card` must name all of its jobs."""
        self.samples.append(Sample(now, card.utilization, card.memory_used_mib))
        self._theirs = self._theirs + 1 if set(card.jobs) == self._holders else 1
        self._holders = set(card.jobs)

    def findings(self, card: GpuStatus) -> list[CardFinding]:
        """Only what held halfway through the samples too, as some of the doctor's rules go by the latest."""
        if card.state == "unhealthy":
            return [CardFinding(code="unhealthy", message=f"It {card.detail or 'is unhealthy'}.")]
        if card.fake or self._theirs < _FEWEST or set(card.jobs) != self._holders:
            return []
        samples = list(self.samples)[-self._theirs :]
        seen = Card(id=card.id, memory_total_mib=card.memory_total_mib, samples=samples)
        earlier = findings(replace(seen, samples=samples[: len(samples) // 2]), bool(card.jobs))
        lasting = {finding.code for finding in earlier} & _FIXES.keys()
        found = {each.code: each.message for each in findings(seen, bool(card.jobs)) if each.code in lasting}
        if card.jobs and card.state == "busy" and activity.bursty(seen):
            found["starved"] = f"It keeps jumping between idle and busy, in {watched(seen)}."
        return [CardFinding(code=code, message=message, fix=_FIXES[code]) for code, message in found.items()]
