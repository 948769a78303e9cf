"""Small records that expire. The server works from memory, and reads them back only when it starts."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa


class Note(NamedTuple):
    name: str
    expires_at: float
    record: str


def load(connection: sa.Connection, table: sa.Table, now: float) -> list[Note]:
    """Those that expire first come first."""
    query = sa.select(table).where(table.c.expires_at > now).order_by(table.c.expires_at)
    return [Note(*row) for row in connection.execute(query)]


def save(
    connection: sa.Connection, table: sa.Table, now: float, notes: Sequence[Note], drop: Collection[str] = ()
) -> None:
    names = [*drop, *(note.name for note in notes)]
    connection.execute(sa.delete(table).where(table.c.name.in_(names) | (table.c.expires_at <= now)))
    if notes:
        connection.execute(sa.insert(table), [note._asdict() for note in notes])
