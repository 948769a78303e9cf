"""From a line of a batch to a durable request."""

from collections.abc import Iterable

from multidict import CIMultiDict

from yourturn.config.backends import BackendSettings
from yourturn.core.rules import Rules
from yourturn.gateway.batches.lines import Entry
from yourturn.gateway.body import JsonBody
from yourturn.gateway.durable.records import Draft, draft
from yourturn.gateway.intake import Head, Inbound, Sender
from yourturn.gateway.routes import Endpoint, Handling, find_endpoint
from yourturn.gateway.wishes import Wishes
from yourturn.store.batches import Record
from yourturn.types.errors import Refused
from yourturn.types.reasons import Code


def queued_endpoint(path: str, backends: Iterable[BackendSettings]) -> Endpoint:
    endpoint = find_endpoint("POST", path, backends) if path.isprintable() and " " not in path else None
    if not endpoint or endpoint.handling is not Handling.QUEUE:
        usual = "/v1/chat/completions, /v1/completions, /v1/embeddings or /v1/responses"
        raise Refused(Code.BAD_REQUEST, f"A batch cannot call {path[:200]!r}. Give a queued route: {usual}.")
    return endpoint


def draft_of(entry: Entry, record: Record, endpoint: Endpoint, rules: Rules) -> Draft:
    """It is the batch's owner's, whoever its body names. May raise Refused."""
    body = JsonBody(entry.body)
    if endpoint.dialect.streams(body):  # An output file holds whole replies.
        body.set("stream", False)
        body.drop("stream_options")
        body = JsonBody(body.encode()[0])
    head = Head("POST", "", CIMultiDict([("Content-Type", "application/json"), *record.credentials]))
    inbound = Inbound(head, endpoint, Sender(record.owner.submitter, False, shares_credentials=True), body)
    new = draft(inbound, Wishes(rules.batch_tier), rules, record.deadline_at)
    new.ticket.user, new.ticket.end_user = record.owner.user_name, record.owner.end_user
    new.facts.custom_id = entry.custom_id
    return new._replace(batch=record.number)
