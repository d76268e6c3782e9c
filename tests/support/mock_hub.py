"""A Hugging Face hub on loopback that serves folders. By default it is a mirror: files, and nothing else."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

COMMIT = "c0" * 20


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(f"{self.command} {self.path}")
        status, headers, body = self._answer(self.path.partition("?")[0].lstrip("/"))
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path):
        server = self.server
        if path.startswith("api/"):
            folder = server.repositories.get(path.removeprefix("api/models/").removesuffix("/tree/main"))
            if not (server.lists and folder):
                return server.api_status, {}, b"<html>Nothing here</html>"
            rows = [{"type": "file", "path": file.name, "size": 1, "oid": "0"} for file in folder.iterdir()]
            return 200, {}, json.dumps(rows).encode()
        repository, _, name = path.partition("/resolve/main/")
        if status := server.refusals.get(f"{self.command} {name}"):
            return status, {}, b""
        if repository not in server.repositories or not (server.repositories[repository] / name).is_file():
            return *server.absent, b""
        body = (server.repositories[repository] / name).read_bytes()
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}, body

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_hub(repositories):
    """`repositories` maps names to folders. `refusals` maps a request, such as "GET a.json", to a status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.repositories, server.requests, server.refusals = repositories, [], {}
        server.lists, server.api_status = False, 404
        server.absent = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def use_hub(monkeypatch, server, cache):
    """As HF_ENDPOINT and HF_HUB_CACHE would, had they been set before the client was imported."""
    # These clients keep the address that they were made with, and later tests would wait for it.
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
