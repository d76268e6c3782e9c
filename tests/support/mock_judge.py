"""An OpenAI-compatible server on loopback whose replies a test scripts."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EMOTIONS = {"happy", "sad", "angry", "calm"}


@dataclass
class Request:
    headers: dict
    body: dict
    at_s: float = field(default_factory=time.monotonic)

    @property
    def texts(self):
        """What is to be judged. Empty for a prompt without any."""
        line = self.body["messages"][-1]["content"].partition("\n")[0]
        return json.loads(line) if line.startswith("{") else {}


@dataclass
class Raw:
    status: int
    body: dict | str = ""
    headers: dict = field(default_factory=dict)


def completion(text, model="mock-1", finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text}}
    return Raw(200, {"model": model, "choices": [choice]})


def by_shared_words(request):
    """The share of the reference's words that the candidate has, out of 10."""
    words = {name: set(text.replace(",", " ").split()) for name, text in request.texts.items()}
    if "description" in words:
        return "Emotions: " + (", ".join(words["description"] & EMOTIONS) or "none")
    if not words:
        return "yes"
    return f"Score: {10 * len(words['reference'] & words['candidate']) / len(words['reference'])}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request({name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        reply = Raw(404, {"detail": "Not Found"})
        if self.path == "/v1/chat/completions":
            reply = self.server.script(request) or by_shared_words(request)
        reply = completion(reply) if isinstance(reply, str) else reply
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"content-length": len(content), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """A client that stops hangs up in the middle of its other requests."""


@contextmanager
def mock_judge():
    """Set `script` to a function of a Request. Where it gives no text or Raw, `by_shared_words` replies."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.requests, server.script = [], lambda request: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
