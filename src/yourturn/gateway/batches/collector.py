"""Moving a batch's results into its output and error files, once none of its requests is open."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate

import sqlalchemy as sa
from msgspec.structs import replace

from yourturn.gateway.batches.lines import SLICE, Line, Reader
from yourturn.gateway.batches.results import CANCELLED, EXPIRED, Results
from yourturn.gateway.batches.shelf import Shelf, growth
from yourturn.gateway.durable.queue import DurableQueue
from yourturn.store import batches, files
from yourturn.store import durable as requests
from yourturn.store.batches import Record, Sink
from yourturn.store.durable import Payload, Stored
from yourturn.store.files import FileState, StoredFile
from yourturn.types.batches import BatchStatus
from yourturn.types.reasons import Reason

_BYTES_AT_ONCE = 1 << 20


class Collector:
    def __init__(self, durable: DurableQueue, shelf: Shelf, reader: Reader) -> None:
        self._writer, self._shelf, self._reader = durable.writer, shelf, reader

    async def step(self, record: Record) -> Record:
        """A line leaves the queue or the input in the transaction that files it, so it is filed once."""
        cancelled = record.view.status is BatchStatus.CANCELLING
        rows, replies = await self._writer.commit(partial(_next_results, batch=record.number))
        if rows:
            return await self._file(record, await asyncio.to_thread(_answered, rows, replies), rows)
        if record.taken < record.view.request_counts.total:
            lines = await self._reader.after(record.mark)
            results = await asyncio.to_thread(_never_queued, lines, CANCELLED if cancelled else EXPIRED)
            record = replace(record, taken=record.taken + len(results.errors), mark=lines[-1].after)
            return await self._file(record, results, [])
        otherwise = BatchStatus.EXPIRED if record.lapsed else BatchStatus.COMPLETED
        return await self._end(record, BatchStatus.CANCELLED if cancelled else otherwise)

    async def _file(self, record: Record, results: Results, rows: Sequence[Stored]) -> Record:
        output, errors = b"".join(results.output), b"".join(results.errors)
        appends = [
            (self._file_of(record, sink, kind), data)
            for sink, kind, data in ((record.output, "output", output), (record.errors, "error", errors))
            if data
        ]
        record = replace(
            results.added_to(record),
            output=Sink(record.output.id, record.output.size + len(output)),
            errors=Sink(record.errors.id, record.errors.size + len(errors)),
        )

        def change(db: sa.Connection) -> int:
            for file, data in appends:
                files.append(db, file, data)
            batches.save(db, record)
            return sum(row.size for row in requests.forget(db, rows))

        freed = await self._writer.commit(change)
        self._shelf.quota.add(record.owner.user_name, sum(growth(*append) for append in appends) - freed)
        return record

    async def _end(self, record: Record, status: BatchStatus) -> Record:
        now, keep_s = self._shelf.now(), self._shelf.keep_s(record.keep_s)
        output, errors = (sink.id if sink.size else None for sink in (record.output, record.errors))
        record = record.moved(status, now).showing(output_file_id=output, error_file_id=errors)

        def change(db: sa.Connection) -> None:
            for file_id in filter(None, (output, errors)):
                files.publish(db, file_id, now, keep_s)
            batches.save(db, record)

        await self._writer.commit(change)
        return record

    def _file_of(self, record: Record, sink: Sink, kind: str) -> StoredFile:
        name, now = f"{record.view.id}_{kind}.jsonl", self._shelf.now()
        return StoredFile(sink.id, *record.owner, name, "batch_output", FileState.COLLECTING, sink.size, now)


def _next_results(db: sa.Connection, batch: int) -> tuple[list[Stored], list[Payload | None]]:
    rows = requests.of_batch(db, batch, 0, SLICE)
    rows = rows[: max(1, sum(size <= _BYTES_AT_ONCE for size in accumulate(row.size for row in rows)))]
    return rows, requests.read_payloads(db, [row.number for row in rows])


def _answered(rows: Iterable[Stored], replies: Iterable[Payload | None]) -> Results:
    results = Results()
    for row, reply in zip(rows, replies, strict=True):
        results.add(row, reply)
    return results


def _never_queued(lines: Iterable[Line], reason: Reason) -> Results:
    results = Results()
    for line in lines:
        if entry := line.entry():
            results.add_unanswered(entry.custom_id, reason)
    return results
