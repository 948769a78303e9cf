"""The KServe v2 inference protocol. Tensors have no tokens, so they are charged by time."""

from typing import Any

import msgspec

from yourturn.gateway.body import Body
from yourturn.gateway.dialects.base import Dialect
from yourturn.types.errors import Refused


class Tensors(Dialect):
    api = "kserve"

    def set_priority(self, body: Body, priority: int | None) -> None:
        parameters = body.get("parameters", dict[str, msgspec.Raw]) or {}
        had_one = parameters.pop("priority", None) is not None
        if had_one or priority is not None:
            body.set("parameters", parameters | ({} if priority is None else {"priority": priority}))

    def error(self, refusal: Refused) -> dict[str, Any]:
        return {"error": refusal.reason.message, "code": refusal.reason.code}
