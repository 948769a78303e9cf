"""The server block of docs/how-to/nginx.md, on real nginx."""

import asyncio
import json
import re
import ssl
from pathlib import Path

import aiohttp
import pytest
import trustme

from testbed.engines import CACHE, HERE, child, free_port, install
from tests.support.engine import token
from tests.support.gateway import chat, raw_post

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "nginx.md"


def site_file(folder, port, upstream, certificate):
    """Only the addresses and the certificate's folder differ from the page."""
    site = re.search(r"```nginx\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    ours = {"listen 443": f"listen 127.0.0.1:{port}", "http://127.0.0.1:8470": upstream}
    for theirs, value in (ours | {"/etc/ssl/yourturn": str(folder)}).items():
        assert theirs in site
        site = site.replace(theirs, value)
    certificate.cert_chain_pems[0].write_to_path(folder / "fullchain.pem")
    certificate.private_key_pem.write_to_path(folder / "privkey.pem")
    (folder / "site.conf").write_text(site)
    return folder / "site.conf"


@pytest.fixture
async def front(serve, stack, folder):
    install("nginx")
    gateway, authority, port = await serve(1, auth="keys"), trustme.CA(), free_port()
    site = site_file(folder, port, gateway.url, authority.issue_cert("127.0.0.1"))
    nginx = stack.enter_context(child("bash", HERE / "nginx.sh", "run", CACHE, site))
    await asyncio.to_thread(nginx.wait_for, "start worker process")
    authority.configure_trust(tls := ssl.create_default_context())
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls))
    gateway.url, gateway.http = f"https://127.0.0.1:{port}", await stack.enter_async_context(session)
    gateway.address, gateway.tls = ("127.0.0.1", port), tls
    return gateway


async def test_the_documented_server_block(front, engine):
    key = (await front.admin.add_key("u1")).key
    assert (await front.post()).status == 401
    assert (await front.get("/metrics")).status == 404

    # A token arrives while the engine still holds the rest.
    pending = front.post(chat(stream=True), key=key)
    running = await engine.next()
    await running.send(token("first"))
    stream = await asyncio.wait_for(pending, 10)
    assert b"first" in await asyncio.wait_for(stream.content.readline(), 10)

    # A caller who hangs up leaves the line.
    _, leaver = await asyncio.open_connection(*front.address, ssl=front.tls)
    leaver.write(raw_post(json.dumps(chat()).encode(), headers=f"X-Api-Key: {key}\r\n".encode()))
    await front.holds(waiting=1, running=1)
    leaver.transport.abort()
    await front.holds(waiting=0, running=1)

    # The dashboard's calls carry the public address as their Origin, port and all.
    assert "text/html" in (await front.get("/", Accept="text/html")).content_type
    cancel = f"{front.url}/api/v1/tickets/{stream.headers['X-Queue-Ticket']}"
    for origin, status in [("https://other.example", 403), (front.url, 200)]:
        response = await front.http.delete(
            cancel, headers={"Authorization": f"Bearer {key}", "Origin": origin}
        )
        assert response.status == status, await response.text()

    engine.automatic = True
    assert (await front.post(chat("x" * (20 << 20)), key=key)).status == 200
    assert len(engine.seen[-1].json["messages"][0]["content"]) == 20 << 20
