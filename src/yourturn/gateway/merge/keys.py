"""Which requests may be merged, and with which."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from yourturn.core.merge.pools import MOST_BYTES
from yourturn.core.ticket import Work
from yourturn.gateway.body import JSON_LENGTH
from yourturn.gateway.headers import to_engine
from yourturn.gateway.intake import Inbound
from yourturn.gateway.merge.embeddings import Texts
from yourturn.gateway.merge.format import Format
from yourturn.gateway.merge.tensors import Rows
from yourturn.gateway.routes import Endpoint

# Headers that describe a caller or a call, and cannot change a result. Any other might.
_INCIDENTAL = re.compile(
    "accept(-.*)?|content-type|user-agent|referer|via|forwarded|prefer|idempotency-key|sec-.*|baggage|b3"
    "|trace(parent|state)|sentry-trace|x-(user|real-ip|(client-)?request-id|correlation-id|amzn-trace-id)"
    "|x-(stainless|forwarded|b3|datadog|openwebui|litellm)-.*",
    re.IGNORECASE,
)
_TEXTS, _ROWS = Texts(), Rows()


def format_of(endpoint: Endpoint) -> Format | None:
    return _TEXTS if endpoint.path == "/v1/embeddings" else _ROWS if endpoint.api == "kserve" else None


def shared_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return sorted((name.lower(), value) for name, value in headers if not _INCIDENTAL.fullmatch(name))


def mergeable(inbound: Inbound) -> Work:
    """Its work, with a merge key if it may have one."""
    work, (_, query, given), form = inbound.work, inbound.head, format_of(inbound.endpoint)
    if work.merge_key or not form or JSON_LENGTH in given or work.size_bytes > MOST_BYTES // 2:
        return work
    headers = shared_headers(to_engine(given, with_credentials=inbound.sender.shares_credentials))
    try:
        items, common = form.outline(inbound.fields)
        alike = msgspec.json.encode([inbound.endpoint.path, query, headers, common], order="sorted")
    except ValueError:
        return work
    return replace(work, merge_key=hashlib.sha256(alike).hexdigest()[:32], items=items)
