"""How long each managed engine takes to load, so that a restarted server can still forecast it."""

import sqlalchemy as sa

from yourturn.store.tables import loads


def read(connection: sa.Connection) -> dict[str, float]:
    return {row.engine: row.seconds for row in connection.execute(sa.select(loads))}


def save(connection: sa.Connection, engine: str, seconds: float) -> None:
    connection.execute(sa.delete(loads).where(loads.c.engine == engine))
    connection.execute(sa.insert(loads).values(engine=engine, seconds=seconds))
