"""Serves the dashboard over HTTP."""

from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from sweep.dashboard.app import make_app
from sweep.errors import InputError

LOOPBACK_HOSTS = ["127.0.0.1", "localhost"]


class Server(ThreadingMixIn, WSGIServer):
    """A threaded WSGI server."""

    daemon_threads = True
    request_queue_size = 64  # a page requests all its scripts at once

    def server_bind(self) -> None:
        """Bind the socket, without the inherited method's DNS lookup."""
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()


class QuietHandler(WSGIRequestHandler):
    """A request handler with no access log."""

    def log_request(self, *_: Any, **__: Any) -> None:
        """Log nothing, since each page polls every few seconds."""


def create_server(directory: Path, host: str, port: int) -> Server:
    """Create the dashboard's server, bound to `host` and `port`.

    Raises:
        InputError: If the address cannot be bound.
    """
    flask = make_app(directory).server
    if host in LOOPBACK_HOSTS:
        # Prevents DNS rebinding.
        flask.config["TRUSTED_HOSTS"] = LOOPBACK_HOSTS
    try:
        server = Server((host, port), QuietHandler)
    except OSError as error:
        reason = f"cannot listen on {host}:{port} ({error.strerror}); try another --port"
        raise InputError(reason) from error
    server.set_app(flask)
    return server
