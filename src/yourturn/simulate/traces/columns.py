"""Which column holds what, from the names that people give them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from yourturn.simulate.traces import sacct
from yourturn.simulate.traces.kinds import JOBS, REQUESTS, Kind
from yourturn.simulate.traces.mistakes import Mistake, listing, quote


class Cells(NamedTuple):
    """One request or job as text. What the file does not give is empty."""

    time: str
    date: str
    user: str
    tier: str
    state: str

    tokens_in: str
    tokens_out: str
    max_wait: str
    stream: str
    model: str
    blocks: str

    job_id: str
    name: str
    team: str
    start: str
    end: str
    run: str
    limit: str
    estimate: str
    gpus: str
    spare_gpus: str  # Read where `gpus` names none.
    node_gpus: str
    nodes: str
    gpu_type: str
    vram: str
    preemptible: str


UNITS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns nanos nanoseconds",
        1e-6: "us \N{GREEK SMALL LETTER MU}s usec micros microseconds",
        1e-3: "ms msec millis milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "days",
    }.items()
    for name in names.split()
}
_FILLERS = {"in", "utc", "iso", "unix", "epoch", "tokens"}
_TIMED = {"time", "date", "max_wait", "start", "end", "run", "limit", "estimate"}


class Column(NamedTuple):
    place: int
    name: str
    unit_s: float | None


class Layout:
    """The meaning of one header, or of one set of JSON keys."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name.strip() for name in names]
        self._plain = {"".join(_words(name)) for name in names}
        self.kind, self.columns = _find_kind(self.names)
        self.format = self._find_format()
        if self.kind is REQUESTS and self.format != "export":
            self.columns.pop("state", None)
        self.missing = [need for need in self.kind.needs if not need.met_by(self.columns)]
        self.needed = [self.columns[role] for need in self.kind.needs for role in need.met_by(self.columns)]
        self.places = [self.columns[role].place if role in self.columns else -1 for role in Cells._fields]

    @property
    def unused(self) -> list[str]:
        return [name for place, name in enumerate(self.names) if name and place not in self.places]

    def check(self, line: int) -> None:
        if self.missing:
            what = " or ".join(need.what for need in self.missing)
            among = f" among {listing(self.names)}" if self.names else ""
            raise Mistake(f"nothing{among} gives {what}. {self._advice()}", line)
        for column in self.columns.values():
            if [_words(name) for name in self.names].count(_words(column.name)) > 1:
                raise Mistake(f"two columns are named {quote(column.name)}. Remove or rename one.", line)

    def _advice(self) -> str:
        if self.format == "sacct":
            return f"Run: {sacct.COMMAND}"
        names = " and ".join(repr(need.example) for need in self.missing)
        if self.kind is REQUESTS and not self.columns.keys() & {"tokens_in", "tokens_out"}:
            names += ", or for a trace of jobs 'gpus' and 'duration_s'"
        return f"Add or rename to get {names}."

    def _find_format(self) -> Literal["export", "sacct", "burstgpt", "mooncake", "plain"]:
        if self.kind is JOBS:
            if self._plain >= {"state", "attempts", "waits", "runs"}:
                return "export"
            return "sacct" if self._plain & sacct.OWN_FIELDS else "plain"
        if "state" in self._plain and self._plain & {"reason", "waits", "runs"}:
            return "export"
        if self._plain >= {"requesttokens", "responsetokens", "logtype"}:
            return "burstgpt"
        return "mooncake" if self._plain >= {"timestamp", "inputlength", "hashids"} else "plain"


def _find_kind(names: list[str]) -> tuple[Kind, dict[str, Column]]:
    """One column of tokens may be something else, such as a job's `output`."""
    requests = _columns(names, REQUESTS)
    tokens = len(requests.keys() & {"tokens_in", "tokens_out"})
    if tokens < 2:
        jobs = _columns(names, JOBS)
        met = [bool(need.met_by(jobs)) for need in JOBS.needs]
        has_id = "job_id" in jobs and "job" in jobs["job_id"].name.lower()
        if all(met) or (not tokens and (has_id or met[1])):
            return JOBS, jobs
    return REQUESTS, requests


def _columns(names: list[str], kind: Kind) -> dict[str, Column]:
    found = sorted((*meaning, place) for place, name in enumerate(names) if (meaning := _meaning(name, kind)))
    columns: dict[str, Column] = {}
    for role, _, unit_s, place in found:
        columns.setdefault(role, Column(place, names[place], unit_s or None))
    if "time" not in columns and "start" in columns:
        columns["time"] = columns["start"]
    for role, stand_in in (("time", "date"), ("user", "team")):
        if role not in columns and stand_in in columns:
            columns[role] = columns.pop(stand_in)
    return columns


@lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200]))
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def _meaning(name: str, kind: Kind) -> tuple[str, tuple[int, int], float] | None:
    """A name's role, rank and unit. A nested name such as `usage.prompt_tokens` ranks below the rest."""
    parts = name[:200].split(".")
    for depth in range(len(parts)):
        words, unit_s = list(_words(" ".join(parts[depth:]))), 0.0
        while words:
            if words[-1] in UNITS and not unit_s:
                unit_s = UNITS[words.pop()]
            elif known := kind.roles.get("".join(words)):
                if unit_s and known[0] not in _TIMED:
                    break
                return known[0], (depth, known[1]), unit_s
            elif words.pop() not in _FILLERS:
                break
    return None


Record = tuple[int, Layout, Cells]
"""A row's line number, the columns in force there, and its cells."""
