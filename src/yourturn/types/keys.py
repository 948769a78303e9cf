"""Keys as the API shows them."""

import msgspec


class KeyRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a new key should be allowed. With `unix_user` it may submit jobs, which run as that user."""

    user: str
    admin: bool = False
    proxy: bool = False
    unix_user: str | None = None


class Key(msgspec.Struct, frozen=True, kw_only=True):
    """A key without its secret. One from the settings file has no `created_at`."""

    id: str
    user: str
    admin: bool = False
    proxy: bool = False
    unix_user: str | None = None
    created_at: str | None = None


class NewKey(Key, frozen=True, kw_only=True):
    """A key with its secret, which is shown this once and stored only as a hash."""

    key: str
