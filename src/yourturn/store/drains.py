"""What an admin has drained, so that a restart does not put it back to work."""

import sqlalchemy as sa

from yourturn.store.tables import drains


class DrainStore:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def load(self) -> set[str]:
        with self._database.connect() as connection:
            return set(connection.scalars(sa.select(drains.c.target)))

    def save(self, target: str, drained: bool) -> None:
        with self._database.begin() as connection:
            connection.execute(sa.delete(drains).where(drains.c.target == target))
            if drained:
                connection.execute(sa.insert(drains).values(target=target))
