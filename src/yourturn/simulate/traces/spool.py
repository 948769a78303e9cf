"""Sorting more rows than should be held in memory: sorted runs in one file, merged as they are read."""

import heapq
import marshal
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

Row = tuple[float, int, str, int, int, str, float, bool, str, tuple[int, ...]]
"""Ticks, a lot for ties, then the rest of a `Request`. None does not sort, so it is "" or `NO_LIMIT`."""

NO_LIMIT = -1.0
RUN_ROWS = 100_000

_BATCH_ROWS = 200
_BLOCKS_PER_ROW = 8


class Spool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: list[Row] = []
        self._weight = 0
        self._runs: list[list[tuple[int, int]]] = []

    def add(self, row: Row) -> None:
        self._rows.append(row)
        self._weight += 1 + len(row[-1]) // _BLOCKS_PER_ROW
        if self._weight >= RUN_ROWS:
            self._write_run()

    def finish(self) -> None:
        if self._runs:
            self._write_run()
        self._rows.sort()

    def __iter__(self) -> Iterator[Row]:
        if not self._runs:
            yield from self._rows
            return
        with self._path.open("rb") as file:
            yield from heapq.merge(*(_read_run(file, run) for run in self._runs))

    def _write_run(self) -> None:
        self._rows.sort()
        with self._path.open("ab") as file:
            self._runs.append(
                [
                    (file.tell(), file.write(marshal.dumps(self._rows[start : start + _BATCH_ROWS])))
                    for start in range(0, len(self._rows), _BATCH_ROWS)
                ]
            )
        self._rows, self._weight = [], 0


def _read_run(file: BinaryIO, batches: list[tuple[int, int]]) -> Iterator[Row]:
    for offset, size in batches:
        file.seek(offset)
        yield from marshal.loads(file.read(size))
