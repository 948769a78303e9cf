"""Finding the server."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yourturn.config.addresses import parse_base_url
from yourturn.config.state import StateDir
from yourturn.types.errors import ConfigError, Unreachable


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None
    socket: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def unreachable(self, cause: object) -> Unreachable:
        return Unreachable(
            f"No yourturn server answered at {self.socket or self.url} ({cause}). Is it running?"
        )


def locate(url: str | None, key: str | None, state_dir: str | Path | None) -> Endpoint:
    """An argument beats the environment, and a URL beats a state folder."""
    key = (key or os.environ.get("YOURTURN_KEY", "")).strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigError("The key has characters that no yourturn key has. Copy it again.")
    if url := url or (None if state_dir else os.environ.get("YOURTURN_URL")):
        try:
            return Endpoint(parse_base_url(url), key)
        except ValueError as error:
            raise ConfigError(f"The server's URL is wrong: {error}.") from None
    folders = StateDir.candidates(state_dir)
    for state in folders:
        if hasattr(socket, "AF_UNIX"):
            with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
                probe.connect(str(state.socket))
                return Endpoint("http://localhost", key, str(state.socket))
        with suppress(OSError, ValueError):
            url, token = state.token.read_text().split()
            return Endpoint(url, key or token)
    raise Unreachable(
        f"No yourturn server is running in {' or '.join(str(state.path) for state in folders)}. Start one "
        "with `yourturn serve`, or point at one with YOURTURN_URL or YOURTURN_STATE_DIR."
    )
