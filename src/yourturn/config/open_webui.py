"""Settings for requests that come from Open WebUI."""

import msgspec

from yourturn.config.section import Section, Words

_SHORTEST_SECRET = 32  # RFC 7518 asks for a key as long as the hash.
# Nobody waits for these. Others, like query_generation, hold up the answer.
_BACKGROUND_TASKS = ("title_generation", "tags_generation", "follow_up_generation")


class OpenWebUISettings(Section):
    jwt_secret: str | None = None
    jwt_secret_file: str | None = None
    show_position: bool = False
    background_tasks: Words = msgspec.field(default_factory=lambda: list(_BACKGROUND_TASKS))

    def __post_init__(self) -> None:
        if self.jwt_secret is None:
            return
        self.jwt_secret = self.jwt_secret.strip()  # As Open WebUI does.
        if len(self.jwt_secret.encode()) < _SHORTEST_SECRET:
            raise ValueError(
                f"jwt_secret must be at least {_SHORTEST_SECRET} bytes long; `openssl rand -hex 32` makes one"
            )
