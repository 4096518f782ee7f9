"""A real HTTP server on the loopback interface that plays an OpenAI-compatible endpoint from a script."""

import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: dict


@dataclass(frozen=True)
class Answer:
    """`body` is sent as JSON unless it is bytes. `missing` bytes are promised and never sent."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    missing: int = 0


SILENCE = object()
HANG_UP = object()


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 11, "completion_tokens": 7}
    return Answer({"choices": [choice | {"finish_reason": finish_reason}], "usage": usage})


def failure(status, message="It went wrong.", code=None, headers=None):
    return Answer({"error": {"message": message, "code": code}}, status, headers or {})


class Loopback(ThreadingHTTPServer):
    """Gives the answers in `script` in turn, and then `default`. An answer may be a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = []
        self.default = completion('{"changes": []}')
        self.received = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = Received(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.received.append(request)
        answer = self.server.script.pop(0) if self.server.script else self.server.default
        answer = answer(request) if callable(answer) else answer
        if answer is SILENCE:
            self.server.closing.wait()
        elif answer is not HANG_UP:
            self._send(answer)

    def _send(self, answer):
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body) + answer.missing, **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Keeps the access log out of captured output."""
