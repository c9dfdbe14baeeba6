"""A proxy in front of Azurite that logs requests, and gives the refusals that only Azure has."""

import http.client
import json
import ssl
import threading
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def account(self):
        return urlsplit(self.path).path.split("/")[1]

    @property
    def signed_with_key(self):
        return self.headers["authorization"].startswith("SharedKey")


@dataclass(eq=False)
class Rule:
    """What happens to an account's requests. Without `status` or `hang_up`, they reach Azurite."""

    account: str
    method: str | None = None
    times: int | None = None
    keys_only: bool = False
    before: Callable | None = None  # Runs while the request is held.
    status: int = 0
    code: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    echo: bool = False
    hang_up: str = ""  # "before" or "after" Azurite has the request.
    hits: list = field(default_factory=list)

    def takes(self, request):
        return (
            request.account == self.account
            and self.method in (None, request.method)
            and (self.times is None or len(self.hits) < self.times)
            and (request.signed_with_key or not self.keys_only)
        )


class Gateway(ThreadingHTTPServer):
    def __init__(self, azurite_port, tls, ca_file):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.cert, tls.key)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.rules, self.log = [], []
        self._azurite_port, self._trust = azurite_port, ssl.create_default_context(cafile=ca_file)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @contextmanager
    def during(self, rule):
        self.rules.append(rule)
        try:
            yield rule
        finally:
            self.rules.remove(rule)

    def forward(self, request):
        connection = http.client.HTTPSConnection("127.0.0.1", self._azurite_port, context=self._trust)
        with closing(connection):
            connection.request(request.method, request.path, request.body or None, request.headers)
            reply = connection.getresponse()
            return reply.status, {key.lower(): value for key, value in reply.getheaders()}, reply.read()

    def handle_error(self, *_):
        """A killed worker's connections break, which is no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        headers = {key.lower(): value for key, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body)
        self.server.log.append(request)
        rule = next((each for each in [*self.server.rules] if each.takes(request)), Rule(""))
        rule.hits.append(request)
        if rule.before:
            rule.before()
        if rule.hang_up:
            if rule.hang_up == "after":
                self.server.forward(request)
            self.close_connection = True
        elif rule.status:
            said = {"error": {"code": rule.code, "message": f"{body.decode(errors='replace')} {headers}"}}
            answer = json.dumps(said).encode() if rule.echo else rule.body
            self._reply(rule.status, {"x-ms-error-code": rule.code, **rule.headers}, answer)
        else:
            self._reply(*self.server.forward(request))

    def _reply(self, status, headers, body):
        headers.pop("transfer-encoding", None)
        self.send_response_only(status)
        for key, value in {"content-length": len(body), **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_DELETE = _serve
