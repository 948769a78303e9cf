"""Every setting, with its type and default. example.yaml says what each is for."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from yourturn.config.addresses import parse_base_url, parse_listen, parse_url
from yourturn.core.rules import Rules, TeamRules, UserRules, WindowRules
from yourturn.types.names import check_name

Duration = Annotated[float, Meta(title="duration", description="Seconds, or like 150ms, 30s, 2h, 7d.")]
Size = Annotated[int, Meta(title="size", description="Bytes, or like 512K, 32M, 10GiB.")]
Count = Annotated[int, Meta(ge=0)]
Weight = Annotated[float, Meta(ge=0.001, le=1_000_000)]
Concurrency = Literal["auto"] | Annotated[int, Meta(ge=1)]
PathPattern = Annotated[str, Meta(pattern=r"^/[^*?#\s]*\*?$", description="a path like /predict or /v3/*")]
EngineName = Literal["auto", "vllm", "sglang", "llama.cpp", "ollama", "tgi", "triton", "generic"]
PolicyName = Literal["fair", "round-robin", "fifo"]
AuthMode = Literal["open", "keys"]


class Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    def _require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) == 0:
                raise ValueError(f"{name} must be more than 0")


class BackendSettings(Section):
    url: str
    api_key: str | None = None
    api_key_file: str | None = None
    ca_file: str | None = None
    engine: EngineName = "auto"
    models: list[str] = []
    concurrency: Concurrency = "auto"
    max_token_gap: Duration | None = None
    max_kv_usage: Annotated[float, Meta(gt=0, le=1)] | None = None
    metrics_url: str | None = None
    read_timeout: Duration = 3600
    paths: list[PathPattern] = []
    passthrough: list[PathPattern] = []

    def __post_init__(self) -> None:
        self.url = parse_base_url(self.url)
        self.metrics_url = self.metrics_url and parse_url(self.metrics_url)
        self._require_positive("max_token_gap", "read_timeout")
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ValueError("api_key must be one line of ASCII")


class KeySettings(Section):
    user: str
    sha256: Annotated[
        str, Meta(pattern="^[0-9a-fA-F]{64}$", description="the key's SHA-256, in 64 hex digits")
    ]
    admin: bool = False
    proxy: bool = False

    def __post_init__(self) -> None:
        self.user = check_name(self.user, "user")


class RequestSettings(Section):
    policy: PolicyName = "fair"
    max_waiting: Count = 20_000
    max_waiting_bytes: Size = 1 << 30
    max_wait: Duration = 600
    max_body: Size = 32 << 20
    upload_timeout: Duration = 10
    reader_timeout: Duration = 60

    def __post_init__(self) -> None:
        self._require_positive("max_waiting_bytes", "max_body", "upload_timeout", "reader_timeout")


class ShareSettings(Section):
    weight: Weight | None = None
    max_waiting: Count | None = None


class UserSettings(ShareSettings):
    team: str | None = None


class HistorySettings(Section):
    keep: Duration = 30 * 86_400
    max_rows: Annotated[int, Meta(ge=1)] = 1_000_000


class ShutdownSettings(Section):
    delay: Duration = 0
    timeout: Duration = 25


class Settings(Section):
    listen: str = "127.0.0.1:8470"
    auth: AuthMode | None = None
    keys: list[KeySettings] = []
    admin_group: str | None = None
    allowed_origins: list[str] = []
    allowed_hosts: list[str] = []
    backends: list[BackendSettings] = []
    aliases: dict[str, str] = {}
    requests: RequestSettings = msgspec.field(default_factory=RequestSettings)
    teams: dict[str, ShareSettings] = {}
    users: dict[str, UserSettings] = {}
    defaults: ShareSettings = msgspec.field(default_factory=ShareSettings)
    history: HistorySettings = msgspec.field(default_factory=HistorySettings)
    shutdown: ShutdownSettings = msgspec.field(default_factory=ShutdownSettings)

    def __post_init__(self) -> None:
        parse_listen(self.listen)
        urls = [backend.url for backend in self.backends]
        if twice := next((url for url in urls if urls.count(url) > 1), None):
            raise ValueError(f"the backend {twice} is listed twice")
        for alias, model in self.aliases.items():
            if model in self.aliases and model != alias:
                raise ValueError(f"the alias {alias} points at another alias; point it at a model")

    @property
    def auth_mode(self) -> AuthMode:
        return self.auth or ("open" if parse_listen(self.listen).loopback else "keys")

    def rules(self) -> Rules:
        defaults = _user_rules(self.defaults, None, UserRules())
        return Rules(
            policy=self.requests.policy,
            max_waiting=self.requests.max_waiting,
            max_waiting_bytes=self.requests.max_waiting_bytes,
            max_wait_s=self.requests.max_wait,
            backends={backend.url: _window_rules(backend) for backend in self.backends},
            aliases=self.aliases,
            users={name: _user_rules(user, user.team, defaults) for name, user in self.users.items()},
            teams={
                name: TeamRules(team.weight or 1.0, team.max_waiting) for name, team in self.teams.items()
            },
            defaults=defaults,
        )


def settings_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Settings)
    for section in schema["$defs"].values():
        for setting in section["properties"].values():
            for form in setting.get("anyOf", [setting]):
                if form.get("title") in ("duration", "size"):
                    form["type"] = [form["type"], "string"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _user_rules(given: ShareSettings, team: str | None, defaults: UserRules) -> UserRules:
    max_waiting = defaults.max_waiting if given.max_waiting is None else given.max_waiting
    return UserRules(team, given.weight or defaults.weight, max_waiting)


def _window_rules(backend: BackendSettings) -> WindowRules:
    concurrency = None if backend.concurrency == "auto" else backend.concurrency
    return WindowRules(concurrency, backend.max_token_gap, backend.max_kv_usage)
