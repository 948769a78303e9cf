"""Opening a trace file."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from yourturn.simulate.traces.trace import Request, Trace
from yourturn.types.errors import ConfigError


@contextmanager
def open_trace(path: Path, on_progress: Callable[[float], None] | None = None) -> Iterator[Trace]:
    """Check the whole file, then give its requests. `on_progress` is told the fraction read."""
    try:
        with path.open(newline="") as file:
            cells = list(csv.reader(file))[1:]
        rows = sorted(
            Request(float(at), user, int(size_in), int(size_out)) for at, user, size_in, size_out in cells
        )
        requests = [row._replace(at=row.at - rows[0].at) for row in rows]
        duration_s = requests[-1].at
    except (OSError, ValueError, IndexError) as error:
        raise ConfigError(f"Cannot read the trace {path}: {error}.") from None
    if on_progress:
        on_progress(1.0)
    yield Trace(path.name, len(requests), duration_s, lambda: requests)
