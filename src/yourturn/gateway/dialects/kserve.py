"""The KServe v2 inference protocol. Tensors have no tokens, so they are charged by time."""

from typing import Any

import msgspec

from yourturn.gateway.body import Body
from yourturn.gateway.dialects.base import Dialect
from yourturn.types.errors import Refused


class Tensors(Dialect):
    api = "kserve"

    def drop_priority(self, body: Body) -> None:
        parameters = body.get("parameters", dict[str, msgspec.Raw])
        if parameters and parameters.pop("priority", None) is not None:
            body.set("parameters", parameters)

    def error(self, refusal: Refused) -> dict[str, Any]:
        return {"error": refusal.reason.message, "code": refusal.reason.code}
