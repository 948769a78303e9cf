"""The request path: parse, admit, wait, route, relay, settle. Start reading at `gateway` and `relay`."""
