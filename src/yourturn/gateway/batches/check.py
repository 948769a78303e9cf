"""Reading a whole file before any of it runs, so that its mistakes are told at once, and by line."""

import asyncio
import hashlib
import logging
from collections.abc import Sequence

from yourturn.core.ticket import Work
from yourturn.gateway.batches.drafts import draft_of, queued_endpoint
from yourturn.gateway.batches.lines import BadLine, Entry, Line, Reader
from yourturn.gateway.body import JsonBody
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.gateway.durable.records import to_json
from yourturn.gateway.intake import Sender
from yourturn.store.batches import Mark, Record
from yourturn.types.batches import MOST_LINES, BatchError
from yourturn.types.errors import NotFound, Refused
from yourturn.types.reasons import Code

log = logging.getLogger(__name__)

_MOST_ERRORS = 100
_MOST_INPUTS = 50_000


class Check:
    def __init__(self, record: Record, reader: Reader, durable: DurableQueue) -> None:
        self.errors: list[BatchError] = []
        self.path = record.view.endpoint
        self._record, self._reader, self._durable = record, reader, durable
        self._mark = Mark()
        self._line_of: dict[bytes, int] = {}  # By the hash of a custom_id.
        self._models: set[str | None] = set()  # Two are enough to tell that there is not just one.
        self._size = self._inputs = 0
        self._looked_again = False

    @property
    def total(self) -> int:
        return len(self._line_of)

    @property
    def model(self) -> str | None:
        return next(iter(self._models)) if len(self._models) == 1 else None

    async def step(self) -> bool:
        """False once there is nothing more to check."""
        longest = self._durable.settings().requests.max_body
        try:
            if lines := await self._reader.after(self._mark, longest=longest):
                self._mark = lines[-1].after
                for number, work in await asyncio.to_thread(self._check_all, lines):
                    await self._check_model(number, work)
                self._check_limits()
                if len(self.errors) < _MOST_ERRORS:
                    return True
            elif not self.errors:
                self._check_whole()
        except BadLine as bad:
            self.errors.append(bad.error)
        except Refused:
            raise
        except Exception:  # Trying again would meet the same line.
            log.exception("A batch's file could not be checked.")
            self.errors.append(BatchError(Code.INTERNAL_ERROR, "The gateway failed. See its log."))
        self.errors = sorted(self.errors, key=lambda error: error.line or 0)[:_MOST_ERRORS]
        return False

    def _check_all(self, lines: Sequence[Line]) -> list[tuple[int, Work]]:
        works = []
        for line in lines:
            try:
                if entry := line.entry():
                    works.append((line.number, self._check(entry, line.number)))
            except BadLine as bad:
                self.errors.append(bad.error)
        return works

    def _check(self, entry: Entry, number: int) -> Work:
        first = self._line_of.setdefault(hashlib.sha256(entry.custom_id.encode()).digest(), number)
        if first != number:
            message = f"The custom_id {entry.custom_id!r} is on line {first} too. Each must be unique."
            raise BadLine("duplicate_custom_id", message, number, "custom_id")
        if self.path and entry.url != self.path:
            message = f"The url is {entry.url[:200]!r}, but this batch's endpoint is {self.path!r}."
            raise BadLine("mismatched_url", message, number, "url")
        try:
            endpoint = queued_endpoint(entry.url, self._durable.settings().backends)
        except Refused as refusal:
            raise BadLine("invalid_url", str(refusal), number, "url") from None
        self.path = entry.url
        try:
            new = draft_of(entry, self._record, endpoint, self._durable.gateway.scheduler.rules)
        except Refused as refusal:
            raise BadLine("invalid_request", str(refusal), number, "body") from None
        self._size += new.payload.size + len(to_json(new.facts))
        self._inputs += JsonBody(entry.body).batch_size("input") if self.path == "/v1/embeddings" else 0
        return new.facts.work

    async def _check_model(self, number: int, work: Work) -> None:
        gateway = self._durable.gateway
        try:
            if self._looked_again:
                gateway.scheduler.route(work)
            else:
                await gateway.route(work, Sender(self._record.owner.user_name, False))
        except NotFound as refusal:
            self._looked_again = True
            self.errors.append(BatchError("model_not_found", str(refusal), number, "body.model"))
        except Refused:  # The line is too full to ask the backends again.
            self._looked_again = True
            await self._check_model(number, work)
        if len(self._models) < 2:
            self._models.add(work.model)

    def _check_limits(self) -> None:
        limits = ((self.total, MOST_LINES, "requests"), (self._inputs, _MOST_INPUTS, "embedding inputs"))
        for count, most, what in limits:
            if count > most:
                raise BadLine("too_many_tasks", f"The file has over {most:,} {what}. Split it.", None)

    def _check_whole(self) -> None:
        if not self.total:
            raise BadLine("empty_file", "The file has no requests.", None)
        try:
            self._durable.quota.check(self._record.owner.user_name, self._size)
        except Refused as refusal:
            raise BadLine(refusal.reason.code, f"Its requests do not fit. {refusal}", None) from None
