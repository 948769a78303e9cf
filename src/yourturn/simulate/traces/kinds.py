"""The two kinds of trace, and the names that people give their columns."""

from collections.abc import Collection
from typing import NamedTuple


class Need(NamedTuple):
    """Something that every row must give, by all the roles of any one of `ways`."""

    what: str
    example: str
    ways: tuple[str, ...]

    def met_by(self, roles: Collection[str]) -> list[str]:
        return next((way for way in map(str.split, self.ways) if all(role in roles for role in way)), [])


class Kind:
    """`names` lists each role's names without case or separators, best first."""

    def __init__(self, noun: str, needs: list[Need], names: dict[str, str]) -> None:
        self.noun, self.needs = noun, needs
        self.roles = {
            name: (role, rank) for role, some in names.items() for rank, name in enumerate(some.split())
        }


def _forms(forms: str, *words: str) -> str:
    return " ".join(form.format(word) for form in forms.split() for word in words)


_TOKENS = (
    "{}tokens {}token tokens{} {}tokencount {}tokenscount num{}tokens n{}tokens total{}tokens "
    "{}toks {}tok {}length {}len {}size"
)
_COUNTS = "{} {}count {}num num{} n{} numberof{} total{} alloc{} allocated{} {}requested requested{} req{}"
_ARRIVAL = (
    "arrival arrivaltime arrivaltimestamp arrivedat arrived submit submittime submittedat submitted "
    "receivedat received"
)

REQUESTS = Kind(
    "request",
    [
        Need("the time", "time", ("time",)),
        Need("input tokens", "input_tokens", ("tokens_in",)),
        Need("output tokens", "output_tokens", ("tokens_out",)),
    ],
    {
        "time": f"{_ARRIVAL} timestamp ts datetime createdat created time t at starttime startedat start "
        "requesttime sentat eventtime logtime timegenerated unixtime unixtimestamp epochtime epoch unix "
        "offset timeoffset relativetime",
        "date": "date day",
        "user": "user username userid useremail enduser enduserid client clientid clientname tenant tenantid "
        "customer customerid account accountid caller email uid owner apikeyid apikeyalias keyalias apikey "
        "team teamid sessionid session conversationid",
        "tokens_in": _forms(_TOKENS, "input", "prompt", "context", "request", "prefill", "in")
        + " promptevalcount promptn isl input in",
        "tokens_out": _forms(_TOKENS, "output", "completion", "generated", "response", "decode", "gen", "out")
        + " candidatestokencount evalcount predictedn osl output out",
        "tier": "tier queuetier xqueuetier",
        "max_wait": "maxwait queuemaxwait xqueuemaxwait maxwaittime",
        "stream": "stream streams streaming streamed isstream isstreaming",
        "model": "model modelname modelid",
        "blocks": "hashids",
        "state": "state",
    },
)

JOBS = Kind(
    "job",
    [
        Need("the time of submission", "submit_time", ("time",)),
        Need("the number of GPUs", "gpus", ("gpus", "spare_gpus", "node_gpus")),
        Need("the run time", "duration_s", ("run", "start end")),
    ],
    {
        "time": f"{_ARRIVAL} submittedtime submission submissiontime timesubmit queuedat queued createdat "
        "created creationtime eligible timestamp ts datetime time t at",
        "date": "date day submitdate",
        "start": "start starttime startedat started timestart",
        "end": "end endtime endedat ended timeend finish finishtime finishedat finished completedat",
        "run": "duration run runtime runningtime runduration jobduration elapsedraw elapsed elapsedtime "
        "service servicetime executiontime exectime",
        "user": "user username userid useremail owner submitter submittedby email uid",
        "team": "team teamid account project lab group tenant tenantid vc namespace",
        "gpus": _forms(_COUNTS, "gpus", "gpu", "cards", "chips") + " alloctres tresalloc tres",
        "spare_gpus": "allocgres reqtres tresreq",
        "node_gpus": "gpuspernode gpupernode reqgres gres trespernode",
        "nodes": _forms(_COUNTS, "nodes") + " nodecount nodenum",
        "gpu_type": "gputype gpumodel gpuname",
        "vram": "vrammib vrammb vramgib vramgb vram",
        "job_id": "jobid jobidraw job id",
        "name": "jobname name",
        "tier": "tier",
        "limit": "timelimit timelimitraw walltimelimit maxtime maxruntime requestedtime reqtime",
        "estimate": "estimate estimatedduration estimatedruntime expectedduration expectedruntime",
        "preemptible": "preemptible preemptable ispreemptible",
        "state": "state status jobstate jobstatus",
    },
)
