"""Who a caller is, and how a web page signs in.

A page gets a session in one of two ways, both through `POST /api/v1/sessions`:

- with a key, as `Authorization: Bearer KEY` and the body `{}`. The page then forgets the key.
- with a link. `yourturn dashboard` calls `POST /api/v1/links` and prints `URL/#sign-in=SECRET`. The page
  takes the secret out of its address and sends `{"secret": SECRET}`, with no `Authorization`.

From then on it sends `Authorization: Bearer TOKEN`. A 401 means that the session has ended, in open mode too.
`DELETE /api/v1/sessions` signs out, and answers with what a stranger is.
"""

import msgspec


class Me(msgspec.Struct, frozen=True, kw_only=True):
    """`GET /api/v1/me`, which needs no key. `auth` is open or keys, and `via` is key, session or socket.

    With no `via` the caller is a stranger, who `may_read` only in open mode. `sees_all` is whether other
    users are named. A ticket that is listed with an id may be cancelled, and boosted while it waits; a job
    may be held too. A page may never submit, release or retry a job, so `may_submit` is false for a session.
    """

    auth: str
    via: str | None = None
    user: str | None = None
    unix_user: str | None = None
    admin: bool = False
    may_read: bool = False
    sees_all: bool = False
    may_submit: bool = False
    boosts_left: int | None = None


class SignInLink(msgspec.Struct, frozen=True, kw_only=True):
    """`POST /api/v1/links`. It works once, and gives the rights of whoever asked for it."""

    url: str
    secret: str
    expires_in_s: int


class SessionRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With no `secret` of a link, the call's key is what signs in."""

    secret: str | None = None


class Session(msgspec.Struct, frozen=True, kw_only=True):
    """`POST /api/v1/sessions`. It outlasts a restart, and ends early when its key is revoked."""

    token: str
    expires_at: str
    me: Me
