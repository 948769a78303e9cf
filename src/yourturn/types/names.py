"""What may stand as a user's name, or a ticket's."""

import hashlib

MAX_NAME = 128


def check_name(name: str, what: str) -> str:
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise ValueError(f"{what} must be 1 to {MAX_NAME} printable characters, in UTF-8")
    return name.strip()


def tame_name(name: str) -> str | None:
    """A usable name for any text, for fields that engines accept whatever they hold."""
    if not name.strip():
        return None
    try:
        return check_name(name, "name")
    except ValueError:
        return "#" + digest(name)[:16]


def printable(text: str) -> str:
    """Terminals obey control characters, and databases refuse NUL and lone surrogates."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()


def nameless(uid: int) -> str:
    """What a Unix user with no name is called, as in a container."""
    return f"uid-{uid}"
