"""The port of a managed engine. It is chosen when an attempt gets its cards, and saved with it."""

import socket
from collections.abc import Container
from contextlib import suppress


def free_port(taken: Container[int | None]) -> int | None:
    """None if the machine has no socket to spare. An engine that is loading has yet to bind its own."""
    with suppress(OSError):
        for _ in range(20):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                if (port := int(probe.getsockname()[1])) not in taken:
                    return port
    return None
