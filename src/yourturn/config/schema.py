"""The settings as JSON Schema, for editors."""

from typing import Any

import msgspec

from yourturn.config.settings import Duration, Settings, Size

_FORMS: dict[type, str] = {
    Duration: "A duration: seconds, or like 150ms, 30s, 2h, 7d.",
    Size: "A size: bytes, or like 512K, 32M, 10GiB.",
}


def settings_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(
        Settings, schema_hook=lambda kind: {"type": ["string", "number"], "description": _FORMS[kind]}
    )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
