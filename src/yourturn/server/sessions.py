"""Sign-in links and the sessions of web pages. Only the hashes of their secrets are kept."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from yourturn.store import notes, tables
from yourturn.store.keys import KEY_PREFIX
from yourturn.store.writer import Writer
from yourturn.types.errors import Refused
from yourturn.types.names import digest
from yourturn.types.reasons import Code

TOKEN_PREFIX = f"{KEY_PREFIX}session."  # No key has a dot.
LINK_S = 300

_KEY_SESSION_S = 7 * 86_400
_LOCAL_SESSION_S = 86_400  # Shorter, as there is no key to revoke.
_MOST_EACH = 50  # Links, and sessions, of one user. The oldest give way.


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    """Whose rights a link or a session carries. With a `key_hash`, they are what that key has at the time."""

    user: str
    key_hash: str | None = None
    named: str | None = None
    unix_user: str | None = None
    admin: bool = False
    expires_at: float = 0.0


class Sessions:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._links: dict[str, Grant] = {}
        self._sessions: dict[str, Grant] = {}

    async def restore(self) -> None:
        saved = await self._writer.commit(partial(notes.load, table=tables.sessions, now=time.time()))
        self._sessions = {note.name: msgspec.json.decode(note.record, type=Grant) for note in saved}

    def find(self, token: str) -> Grant | None:
        grant = self._sessions.get(digest(token))
        return grant if grant and grant.expires_at > time.time() else None

    def new_link(self, grant: Grant) -> str:
        secret = secrets.token_urlsafe(32)
        for hashed in _giving_way(self._links, grant.user):
            del self._links[hashed]
        self._links[digest(secret)] = replace(grant, expires_at=time.time() + LINK_S)
        return secret

    def use_link(self, secret: str) -> Grant:
        grant = self._links.pop(digest(secret), None)
        if grant is None or grant.expires_at <= time.time():
            raise Refused(
                Code.UNAUTHORIZED,
                "This link has been used, or is too old. `yourturn dashboard` prints another.",
            )
        return grant

    async def begin(self, grant: Grant) -> tuple[str, Grant]:
        """On a full disk it lasts only as long as this server, since that is when an admin needs to look."""
        token = TOKEN_PREFIX + secrets.token_urlsafe(32)
        life_s = _KEY_SESSION_S if grant.key_hash else _LOCAL_SESSION_S
        grant, old = replace(grant, expires_at=time.time() + life_s), _giving_way(self._sessions, grant.user)
        self._sessions[digest(token)] = grant
        note = notes.Note(digest(token), grant.expires_at, msgspec.json.encode(grant).decode())
        await asyncio.gather(self._change([note], old), return_exceptions=True)
        return token, grant

    async def end(self, token: str) -> None:
        await self._change([], [digest(token)])

    def _change(self, new: Sequence[notes.Note], drop: list[str]) -> asyncio.Future[None]:
        for hashed in drop:
            self._sessions.pop(hashed, None)
        return self._writer.begin(
            partial(notes.save, table=tables.sessions, now=time.time(), notes=new, drop=drop)
        )


def _giving_way(grants: dict[str, Grant], user: str) -> list[str]:
    now = time.time()
    theirs = [hashed for hashed, grant in grants.items() if grant.user == user and grant.expires_at > now]
    return [hashed for hashed, grant in grants.items() if grant.expires_at <= now] + theirs[: 1 - _MOST_EACH]
