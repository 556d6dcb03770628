"""Opens the port and runs the API on it."""

import secrets
import socket
from collections.abc import Callable
from urllib.parse import urlencode

import uvicorn

from eigenlens._messages import InputError, SettingError
from eigenlens.web._api import create_app
from eigenlens.web._guard import is_loopback
from eigenlens.web._service import Service


def run_server(
    service: Service, host: str, port: int, token: str | None, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted. ``announce`` is given the page's address once it can be opened."""
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise SettingError("A token may have only ASCII letters, digits and punctuation.")
    service.warm_up()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port."
        ) from None
    with listener:
        # Accepted sockets inherit this. Without it each small reply waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        token = token or (None if is_loopback(address) else secrets.token_urlsafe(24))
        name = f"[{address}]" if ":" in address else address
        name = socket.gethostname() if address in ("0.0.0.0", "::") else name
        # Browsers never send a fragment, so the token stays out of logs.
        announce(f"http://{name}:{port}/" + (f"#{urlencode({'token': token})}" if token else ""))
        # The access log would record the names of the people who are enrolled.
        config = uvicorn.Config(
            create_app(service, token),
            log_level="warning",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=1,
        )
        uvicorn.Server(config).run([listener])
