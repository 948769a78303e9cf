"""The dashboard's files. They hold no data: the page reads everything from /api/v1, as any client does."""

import asyncio
import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from aiohttp import web

from yourturn.types.errors import NotFound
from yourturn.types.reasons import Code

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PLOTLY = "plotly.min.js"
# plotly.js puts its own rules into an empty <style>, which has this hash. It also inlines a style sheet for
# maps unless it finds it there already. The policy would refuse that, and we draw no maps.
_EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_LACKS_MAP_STYLES = re.compile(rb'!document\.getElementById\("[0-9a-f]{64}"\)')
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY}; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
    "Vary": "Accept, Accept-Encoding",
}


@dataclass(frozen=True)
class _File:
    plain: bytes
    zipped: bytes
    etag: str


async def page(request: web.Request) -> web.Response:
    """A browser gets the dashboard. Others get a line, which the `ollama` command checks for."""
    if "text/html" not in request.headers.get("Accept", ""):
        text = "yourturn is running. Its state is at /api/v1/status, and a browser gets its dashboard here.\n"
        return web.Response(text=text, headers={"Vary": "Accept"})
    if not request.rel_url.raw_path.endswith("/"):
        # The page's links are relative, so that it works under /u/NAME/ and under a proxy's prefix.
        return web.Response(status=302, headers={"Location": f"./{request.rel_url.raw_name}/"})
    return await _send(request, "index.html")


async def asset(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _sources():
        raise NotFound(Code.NOT_FOUND, f"The dashboard has no file {name[:200]!r}. Load the page again.")
    return await _send(request, name)


async def _send(request: web.Request, name: str) -> web.Response:
    file = await asyncio.to_thread(_load, name)
    headers = _HEADERS | {"ETag": f'W/"{file.etag}"'}
    if any(tag.value == file.etag for tag in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    zipped = "gzip" in request.headers.get("Accept-Encoding", "")
    return web.Response(
        body=file.zipped if zipped else file.plain,
        headers=headers | ({"Content-Encoding": "gzip"} if zipped else {}),
        content_type=_TYPES[PurePosixPath(name).suffix],
        charset="utf-8",
    )


@cache
def _sources() -> dict[str, Traversable]:
    """Every name that may be asked for, so that no part of a URL is ever used as a path."""
    found = {_PLOTLY: files("plotly").joinpath("package_data", _PLOTLY)}
    folders = [("", files(__name__).joinpath("static"))]
    for prefix, folder in folders:
        for entry in folder.iterdir():
            if entry.is_dir():
                folders.append((f"{prefix}{entry.name}/", entry))
            elif PurePosixPath(entry.name).suffix in _TYPES:
                found[prefix + entry.name] = entry
    return found


@cache
def _load(name: str) -> _File:
    plain = _sources()[name].read_bytes()
    if name == _PLOTLY:
        plain = _LACKS_MAP_STYLES.sub(b"false", plain)
    return _File(plain, gzip.compress(plain, 5), hashlib.sha256(plain).hexdigest()[:20])
