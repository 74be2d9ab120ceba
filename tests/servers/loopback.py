"""An HTTP server on a free loopback port, for the behaviour that no real server here can show."""

import json
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    path: str
    body: dict | None
    headers: dict


@dataclass
class Sent:
    """A response. A dict is sent as JSON, bytes as they are, and any other iterable chunk by chunk."""

    body: dict | bytes | Iterable[bytes]
    status: int = 200
    headers: dict = field(default_factory=dict)
    raw: bool = False  # the body's chunks are the whole response, status line and headers included


class Generated(dict):
    """A model's reply in its plain shape. The server streams it if the request asks for that."""


class Drop(Exception):
    """Raise this while handling a request to close the connection without a word."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            seen = Seen(self.path, json.loads(content) if content else None, headers)
            if self.command == "POST" and int(self.headers.get("Content-Length") or -1) != len(content):
                raise ValueError
        except ValueError:  # the client was killed mid-request
            self.close_connection = True
            return
        try:
            sent = self.server.owner.receive(seen)
            self._send(sent if isinstance(sent, Sent) else Sent(sent))
        except (Drop, OSError):
            self.close_connection = True

    do_POST = do_GET

    def _send(self, sent):
        if sent.raw:
            self.wfile.writelines(sent.body)
            raise Drop
        body = json.dumps(sent.body).encode() if isinstance(sent.body, dict) else sent.body
        length = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Transfer-Encoding": "chunked"}
        self.send_response(sent.status)
        for name, value in ({"Content-Type": "application/json"} | length | sent.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(body, bytes):
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class Loopback:
    """Subclasses implement `respond(seen)`. Use one as a context manager."""

    keeps_requests = True
    port = 0

    def __enter__(self):
        self.seen = []
        self.gone = False
        self._http = _Server(("127.0.0.1", self.port), _Handler)
        self._http.owner = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        if not self.gone:
            self.gone = True
            self._http.shutdown()
            self._http.server_close()

    def receive(self, seen):
        if self.gone:
            raise Drop
        if self.keeps_requests:
            self.seen.append(seen)
        response = self.respond(seen)
        return self.stream(response, seen) if isinstance(response, Generated) else response

    def respond(self, seen):
        raise NotImplementedError


def pieces(text):
    """A text in up to three parts, as a stream would bring it."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def token_choices(hook, text, body):
    """What a server's `logprobs` hook gives for a reply, if the request asks for it."""
    choices = hook(text) if hook and body.get("logprobs") else []
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": other, "logprob": value} for other, value in top[: body.get("top_logprobs", 0)]],
        }
        for token, logprob, top in choices
    ]
