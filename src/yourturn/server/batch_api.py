"""/v1/files and /v1/batches: who may reach which, and what each call reads and answers."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from aiohttp import web

from yourturn.gateway.batches.desk import BatchDesk
from yourturn.gateway.batches.transfer import Upload, download
from yourturn.gateway.wishes import LONGEST_WAIT_S, idempotency_key
from yourturn.server.api import reading
from yourturn.server.auth import Principal
from yourturn.store.files import StoredFile
from yourturn.store.owners import Owner, Paging, Scope
from yourturn.types.batches import Batch, BatchRequest, File, ListPage
from yourturn.types.errors import Refused
from yourturn.types.names import printable
from yourturn.types.reasons import Code

T = TypeVar("T", File, Batch)
Route = Callable[[BatchDesk, web.Request, Principal], Awaitable[object]]

_CREDENTIALS = ("Authorization", "X-Api-Key")


async def upload(desk: BatchDesk, request: web.Request, who: Principal) -> File:
    who.require_inference()
    return _file(await Upload(desk.shelf, _owner(who)).receive(request))


async def files(desk: BatchDesk, request: web.Request, who: Principal) -> ListPage[File]:
    paging = _paging(request, who, reading.LARGEST_PAGE)
    found = await desk.shelf.page(paging, reading.text(request, "purpose"))
    return _page([_file(file) for file in found], paging)


async def file(desk: BatchDesk, request: web.Request, who: Principal) -> File:
    return _file(await desk.shelf.find(_id(request), _reach(who)))


async def content(desk: BatchDesk, request: web.Request, who: Principal) -> web.StreamResponse:
    desk.shelf.hold(file_id := _id(request))
    try:
        return await download(request, desk.shelf, await desk.shelf.find(file_id, _reach(who)))
    finally:
        desk.shelf.let_go(file_id)


async def delete(desk: BatchDesk, request: web.Request, who: Principal) -> dict[str, object]:
    found = await desk.shelf.find(_id(request), _reach(who))
    await desk.shelf.delete(found.id)
    return {"id": found.id, "object": "file", "deleted": True}


async def create(desk: BatchDesk, request: web.Request, who: Principal) -> Batch:
    who.require_inference()
    asked, headers = await reading.body(request, BatchRequest, "a batch"), request.headers
    names = _CREDENTIALS if who.sender.shares_credentials else ()
    credentials = tuple((name, printable(headers[name])) for name in names if name in headers)
    return desk.at_once(
        await desk.create(asked, _owner(who), _reach(who), credentials, idempotency_key(headers))
    )


async def batches(desk: BatchDesk, request: web.Request, who: Principal) -> ListPage[Batch]:
    paging = _paging(request, who, 20)
    return _page([desk.at_once(record) for record in await desk.page(paging)], paging)


async def batch(desk: BatchDesk, request: web.Request, who: Principal) -> Batch:
    wait_s = min(reading.number(request, "wait", 0), LONGEST_WAIT_S)
    return await desk.view(await desk.find(_id(request), _reach(who), wait_s))


async def cancel(desk: BatchDesk, request: web.Request, who: Principal) -> Batch:
    return desk.at_once(await desk.cancel(await desk.find(_id(request), _reach(who))))


ROUTES: tuple[tuple[str, str, Route], ...] = (
    ("POST", "/v1/files", upload),
    ("GET", "/v1/files", files),
    ("GET", "/v1/files/{id}", file),
    ("DELETE", "/v1/files/{id}", delete),
    ("GET", "/v1/files/{id}/content", content),
    ("POST", "/v1/batches", create),
    ("GET", "/v1/batches", batches),
    ("GET", "/v1/batches/{id}", batch),
    ("POST", "/v1/batches/{id}/cancel", cancel),
)


def _owner(who: Principal) -> Owner:
    return Owner(*who.sender.identify(), who.sender.account)


def _own(who: Principal) -> Scope:
    """A key that names someone acts for that one alone."""
    if who.sender.named or not (who.has_key or who.is_peer):
        return Scope(exactly=_owner(who))
    return Scope(account=who.sender.account)


def _reach(who: Principal) -> Scope:
    """What an id is good for."""
    return Scope() if who.open_mode or (who.admin and not who.sender.named) else _own(who)


def _paging(request: web.Request, who: Principal, limit: int) -> Paging:
    if everyones := reading.choice(request, "all", "1", "true"):
        who.require_admin()
    elif not (who.has_key or who.is_peer or "#" in who.sender.account):  # An address, and no token's hash.
        raise Refused(
            Code.UNAUTHORIZED,
            "Anyone can give a name, so a list needs the key that its files and batches were made with. On "
            "an open server, any secret of your own will do (api_key, YOURTURN_KEY).",
        )
    return Paging(
        Scope() if everyones else _own(who),
        reading.text(request, "after"),
        reading.page_size(request, limit),
        oldest_first=reading.choice(request, "order", "asc", "desc") == "asc",
    )


def _page(found: Sequence[T], paging: Paging) -> ListPage[T]:
    data = list(found[: paging.limit])
    first, last = (data[0].id, data[-1].id) if data else (None, None)
    return ListPage(data, first, last, len(found) > len(data))


def _id(request: web.Request) -> str:
    return printable(request.match_info["id"])


def _file(file: StoredFile) -> File:
    return File(
        id=file.id,
        bytes=file.size,
        created_at=int(file.created_at),
        expires_at=int(file.expires_at) if file.expires_at else None,
        filename=file.filename,
        purpose=file.purpose,
    )
