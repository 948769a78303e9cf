"""Who gets the dashboard's files. tests/real/test_dashboard.py runs them in a browser."""

BROWSER = {"Accept": "text/html,*/*;q=0.8"}


async def test_a_browser_gets_the_page_and_other_clients_a_line(serve):
    server = await serve(auth="keys")
    for path in ("/", "/u/u1/", "/u/u1"):
        page = await server.get(path, **BROWSER)
        assert (page.status, page.content_type, page.url.path[-1]) == (200, "text/html", "/")
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert (await (await server.get(path)).text()).startswith("yourturn is running")
        assert (await server.http.head(server.url + path)).status == 200


async def test_files_are_sent_once_and_only_by_name(serve):
    server = await serve()
    script = await server.get("/dashboard/lib/dom.js")
    assert (script.content_type, script.headers["Content-Encoding"]) == ("text/javascript", "gzip")
    again = await server.get("/dashboard/lib/dom.js", **{"If-None-Match": script.headers["ETag"]})
    assert again.status == 304
    for name in ("lib", "missing.js", "..%2F__init__.py"):
        assert (await server.get(f"/dashboard/{name}")).status == 404
