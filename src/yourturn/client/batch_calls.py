"""The calls for files, batches and durable requests."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from yourturn.client.calls import LARGEST_PAGE, Call, segment
from yourturn.client.locate import Endpoint
from yourturn.types.batches import Batch, BatchRequest, File, ListPage
from yourturn.types.errors import ConfigError
from yourturn.types.tickets import TicketView

_PIECE = 1 << 18


class Result(msgspec.Struct, frozen=True):
    """A durable request's reply, as a live caller would have got it. That may be an error."""

    status: int
    content: bytes

    def json(self) -> object:
        return msgspec.json.decode(self.content)


@dataclass(frozen=True, kw_only=True)
class _Upload(Call[File]):
    source: Path
    size: int
    before: bytes
    closing: bytes

    def pieces(self) -> Iterator[bytes]:
        yield self.before
        left = self.size
        with self.source.open("rb") as file:
            while left and (piece := file.read(min(left, _PIECE))):
                left -= len(piece)
                yield piece
            if left or file.read(1):
                raise ConfigError(f"{self.source} changed while it was being sent.")
        yield self.closing


class _Result(Call[Result]):
    def result(self, endpoint: Endpoint, status: int, retry_after: str, content: bytes) -> Result:
        return Result(status, content)


def upload(path: Path) -> Call[File]:
    with path.open("rb") as file:
        size, boundary = file.seek(0, 2), secrets.token_hex(16)
    part = f"--{boundary}\r\nContent-Disposition: form-data; name="
    name = quote(path.name, safe="", errors="replace")
    before = f'{part}"purpose"\r\n\r\nbatch\r\n{part}"file"; filename*=UTF-8\'\'{name}\r\n\r\n'.encode()
    closing = f"\r\n--{boundary}--\r\n".encode()
    more = {
        "Content-Type": f"multipart/form-data; boundary={boundary}",
        "Content-Length": str(len(before) + size + len(closing)),
    }
    return _Upload(
        "POST", "/files", File, root="/v1", more=more, source=path, size=size, before=before, closing=closing
    )


def files() -> Call[ListPage[File]]:
    return Call("GET", "/files", ListPage[File], root="/v1")


def file(file_id: str) -> Call[File]:
    if not file_id:
        raise ConfigError("No file id was given. A batch has an output only if it ended with a line done.")
    return Call("GET", f"/files/{segment(file_id)}", File, root="/v1")


def content(file_id: str, offset: int) -> Call[bytes]:
    more = {"Range": f"bytes={offset}-" if offset else None}
    return Call("GET", f"/files/{segment(file_id)}/content", bytes, root="/v1", more=more)


def delete_file(file_id: str) -> Call[object]:
    return Call("DELETE", f"/files/{segment(file_id)}", object, root="/v1")


def create(request: BatchRequest, idempotency_key: str | None) -> Call[Batch]:
    return Call(
        "POST", "/batches", Batch, body=request, root="/v1", more={"Idempotency-Key": idempotency_key}
    )


def batches(everyones: bool) -> Call[ListPage[Batch]]:
    query = {"limit": LARGEST_PAGE, "all": 1 if everyones else None}
    return Call("GET", "/batches", ListPage[Batch], query, root="/v1")


def batch(batch_id: str, wait_s: int = 0) -> Call[Batch]:
    query = {"wait": wait_s or None}
    return Call("GET", f"/batches/{segment(batch_id)}", Batch, query, blocks_s=wait_s, root="/v1")


def cancel(batch_id: str) -> Call[Batch]:
    return Call("POST", f"/batches/{segment(batch_id)}/cancel", Batch, root="/v1")


def submit(path: str, body: Mapping[str, object], tier: str | None, key: str | None) -> Call[TicketView]:
    more = {"Prefer": "respond-async", "X-Queue-Tier": tier, "Idempotency-Key": key}
    doubt = "" if key else "The request may have been stored: see `yourturn ls` before trying again."
    return Call("POST", f"/{path.lstrip('/')}", TicketView, body=body, doubt=doubt, root="", more=more)


def result(ticket: TicketView) -> Call[Result]:
    if ticket.kind != "durable":
        raise ConfigError(f"{ticket.id} is a {ticket.kind}. Only a durable request has a stored result.")
    return _Result("GET", f"/tickets/{segment(str(ticket.id))}/result", Result)


def delete_result(ticket_id: str) -> Call[TicketView]:
    return Call("DELETE", f"/tickets/{segment(ticket_id)}/result", TicketView)
