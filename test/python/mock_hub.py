"""A server on this machine that answers as the Hugging Face Hub does."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # By model, then by branch, the files' contents.
        self.models = {}
        self.gated = set()
        self.downloaded = []

    def find(self, name, revision):
        """The commit and its files, or None."""
        for branch, files in self.models[name].items():
            commit = _digest(f"{name} {branch}".encode())
            if revision in (branch, commit):
                return commit, files
        return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        pattern = r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/?]+)/?([^?]*)"
        request = re.match(pattern, unquote(self.path))
        if request is None or request[1] not in self.server.models:
            return self._reply(401, headers={"X-Error-Code": "RepoNotFound"})
        name, kind, revision, path = request.groups()
        found = self.server.find(name, revision)
        if found is None:
            return self._reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        commit, files = found
        if kind == "revision":
            return self._reply(200, json.dumps({"id": name, "sha": commit}).encode())
        if kind == "tree":
            entries = [
                {"type": "file", "path": path, "size": len(content), "oid": _digest(content)}
                for path, content in files.items()
            ]
            return self._reply(200, json.dumps(entries).encode())
        if name in self.server.gated:
            return self._reply(401, headers={"X-Error-Code": "GatedRepo"})
        if self.command == "GET":
            self.server.downloaded.append(path)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[path])}"'}
        return self._reply(200, files[path], headers)

    do_HEAD = do_GET

    def _reply(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
