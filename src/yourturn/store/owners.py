"""Whose a file or a batch is, its id, and paging through someone's."""

import secrets
import time
from typing import Any, NamedTuple

import sqlalchemy as sa


class Owner(NamedTuple):
    user_name: str
    end_user: str | None
    submitter: str


class Scope(NamedTuple):
    """By itself, everyone's."""

    exactly: Owner | None = None
    account: str | None = None  # Its user or its submitter.

    def covers(self, owner: Owner) -> bool:
        return self.exactly in (None, owner) and self.account in (None, owner.user_name, owner.submitter)


class Paging(NamedTuple):
    scope: Scope
    after: str | None
    limit: int
    oldest_first: bool = False

    def of(self, table: sa.Table) -> sa.Select[Any]:
        """It asks for one more than fits, which shows whether another page follows."""
        c, (exactly, account) = table.c, self.scope
        where = [c[name] == value for name, value in exactly._asdict().items()] if exactly else []
        where += [(c.user_name == account) | (c.submitter == account)] if account else []
        where += [c.id > self.after if self.oldest_first else c.id < self.after] if self.after else []
        order = c.id.asc() if self.oldest_first else c.id.desc()
        return sa.select(table).where(*where).order_by(order).limit(self.limit + 1)


def new_id(prefix: str) -> str:
    """Ids sort by age, so a page can follow one that has been deleted meanwhile."""
    return f"{prefix}{time.time_ns() // 1000:014x}{secrets.token_hex(16)}"
