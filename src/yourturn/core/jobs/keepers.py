"""A job that is over a limit keeps its place under it: later jobs of that account or lane may not pass."""

from yourturn.core.jobs.board import Limit
from yourturn.core.jobs.job import Job
from yourturn.types.reasons import Code


class Keepers:
    """Those met so far on one walk down the line."""

    def __init__(self) -> None:
        self.accounts: dict[str, Job] = {}
        self.lanes: dict[str | None, Job] = {}

    def __bool__(self) -> bool:
        return bool(self.accounts or self.lanes)

    def add(self, job: Job, limit: Limit) -> None:
        """One that is larger than the whole limit keeps nothing: it waits for the rules to change."""
        if limit.code is Code.LANE_FULL:
            self.lanes.setdefault(job.lane, job)
        elif limit.code is Code.RUNNING_LIMIT or job.milli_gpus <= limit.most:
            self.accounts.setdefault(limit.holder.account, job)

    def ahead_of(self, job: Job) -> Job | None:
        """No GPU limit shuts out a job that needs no card."""
        for share in job.shares if self.accounts and job.needs.gpus else ():
            if keeper := self.accounts.get(share.name):
                return keeper
        return self.lanes.get(job.lane)
