"""Which column holds what, from the names that people give them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from yourturn.simulate.traces.mistakes import Mistake, listing, quote


class Cells(NamedTuple):
    """One request as text. What the file does not give is empty."""

    time: str
    date: str
    user: str
    tokens_in: str
    tokens_out: str
    tier: str
    max_wait: str
    stream: str
    model: str
    blocks: str
    state: str


def _token_names(*sides: str) -> str:
    forms = "{}tokens {}token tokens{} {}tokencount {}tokenscount num{}tokens n{}tokens total{}tokens "
    forms += "{}toks {}tok {}length {}len {}size"
    return " ".join(form.format(side) for form in forms.split() for side in sides)


# Without case or separators, best first.
_NAMES = {
    "time": "arrival arrivaltime arrivaltimestamp arrivedat arrived submit submittime submittedat submitted "
    "receivedat received timestamp ts datetime createdat created time t at starttime startedat start "
    "requesttime sentat eventtime logtime timegenerated unixtime unixtimestamp epochtime epoch unix offset "
    "timeoffset relativetime",
    "date": "date day",
    "user": "user username userid useremail enduser enduserid client clientid clientname tenant tenantid "
    "customer customerid account accountid caller email uid owner apikeyid apikeyalias keyalias apikey "
    "team teamid sessionid session conversationid",
    "tokens_in": _token_names("input", "prompt", "context", "request", "prefill", "in")
    + " promptevalcount promptn isl input in",
    "tokens_out": _token_names("output", "completion", "generated", "response", "decode", "gen", "out")
    + " candidatestokencount evalcount predictedn osl output out",
    "tier": "tier queuetier xqueuetier",
    "max_wait": "maxwait queuemaxwait xqueuemaxwait maxwaittime",
    "stream": "stream streams streaming streamed isstream isstreaming",
    "model": "model modelname modelid",
    "blocks": "hashids",
    "state": "state",
}
_ROLES = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_UNITS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns nanos nanoseconds",
        1e-6: "us \N{GREEK SMALL LETTER MU}s usec micros microseconds",
        1e-3: "ms msec millis milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minutes",
        3600.0: "h hours",
        86400.0: "days",
    }.items()
    for name in names.split()
}
_FILLERS = {"in", "utc", "iso", "unix", "epoch", "tokens"}
_REQUIRED = {
    "time": ("the time", "time"),
    "tokens_in": ("input tokens", "input_tokens"),
    "tokens_out": ("output tokens", "output_tokens"),
}
_JOB_NAMES = {"jobid", "gpus", "gpucount", "gpunum", "numgpu", "numgpus", "ngpus"}


class Column(NamedTuple):
    place: int
    name: str
    unit_s: float | None


class Layout:
    """The meaning of one header, or of one set of JSON keys."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name.strip() for name in names]
        self._plain = {"".join(_words(name)) for name in names}
        found = sorted((*meaning, place) for place, name in enumerate(names) if (meaning := _meaning(name)))
        self.columns: dict[str, Column] = {}
        for role, _, unit_s, place in found:
            self.columns.setdefault(role, Column(place, self.names[place], unit_s or None))
        if "time" not in self.columns and "date" in self.columns:
            self.columns["time"] = self.columns.pop("date")
        self.format = self._find_format()
        if self.format != "export":
            self.columns.pop("state", None)
        self.missing = [role for role in _REQUIRED if role not in self.columns]
        self.places = [self.columns[role].place if role in self.columns else -1 for role in Cells._fields]

    @property
    def unused(self) -> list[str]:
        return [name for place, name in enumerate(self.names) if name and place not in self.places]

    def check(self, line: int) -> None:
        if self._plain & _JOB_NAMES and not self.columns.keys() & {"tokens_in", "tokens_out"}:
            raise Mistake(
                f"this is a trace of jobs ({listing(self.names)}). "
                "Give a trace of requests, with a time, input tokens and output tokens for each.",
                line,
            )
        if self.missing:
            what = " or ".join(_REQUIRED[role][0] for role in self.missing)
            names = " and ".join(repr(_REQUIRED[role][1]) for role in self.missing)
            among = f" among {listing(self.names)}" if self.names else ""
            raise Mistake(f"nothing{among} gives {what}. Add or rename to get {names}.", line)
        for column in self.columns.values():
            if [_words(name) for name in self.names].count(_words(column.name)) > 1:
                raise Mistake(f"two columns are named {quote(column.name)}. Remove or rename one.", line)

    def _find_format(self) -> Literal["export", "burstgpt", "mooncake", "plain"]:
        if "state" in self._plain and self._plain & {"reason", "waits", "runs"}:
            return "export"
        if self._plain >= {"requesttokens", "responsetokens", "logtype"}:
            return "burstgpt"
        return "mooncake" if self._plain >= {"timestamp", "inputlength", "hashids"} else "plain"


@lru_cache(maxsize=1024)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200]))
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def _meaning(name: str) -> tuple[str, tuple[int, int], float] | None:
    """A name's role, rank and unit. A nested name such as `usage.prompt_tokens` ranks below the rest."""
    parts = name[:200].split(".")
    for depth in range(len(parts)):
        words, unit_s = list(_words(" ".join(parts[depth:]))), 0.0
        while words:
            if words[-1] in _UNITS and not unit_s:
                unit_s = _UNITS[words.pop()]
            elif known := _ROLES.get("".join(words)):
                if unit_s and known[0] not in ("time", "date", "max_wait"):
                    break
                return known[0], (depth, known[1]), unit_s
            elif words.pop() not in _FILLERS:
                break
    return None


Record = tuple[int, Layout, Cells]
"""A request's line number, the columns in force there, and its cells."""
