"""When each account spent its burst credits, so that a restart does not refill them."""

import sqlalchemy as sa

from yourturn.store.tables import boosts


class BoostStore:
    def __init__(self, database: sa.Engine) -> None:
        self._database = database

    def load(self) -> dict[str, list[float]]:
        """Each account's Unix times, in the order in which they were saved."""
        spent: dict[str, list[float]] = {}
        with self._database.connect() as connection:
            for row in connection.execute(sa.select(boosts).order_by(boosts.c.position)):
                spent.setdefault(row.account, []).append(row.spent_at)
        return spent

    def save(self, account: str, spent_at: list[float]) -> None:
        """Replaces what the account had."""
        rows = [{"account": account, "position": n, "spent_at": at} for n, at in enumerate(spent_at)]
        with self._database.begin() as connection:
            connection.execute(sa.delete(boosts).where(boosts.c.account == account))
            if rows:
                connection.execute(sa.insert(boosts), rows)
