"""A prefork web service that registers itself, and knows its peers.

gunicorn --preload --workers 4 --bind 10.0.0.1:8000 --config python:web_service web_service:app
"""

from collections.abc import Callable
from typing import Any

import muster

# These are made once, before the fork. Each worker's first use gives it a session and a live copy of its own.
client = muster.connect()
peers = client.mirror("/services/web")


def when_ready(server: Any) -> None:
    """gunicorn calls this in its master process, so the key stays while workers come and go."""
    host, port = server.LISTENERS[0].getsockname()[:2]
    client.register(f"/services/web/{host}:{port}", f"http://{host}:{port}", timeout=60)


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [peer.value + b"\n" for peer in peers.values()]
