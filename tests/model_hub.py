"""The model hub's protocol, for one repository, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, name, commits = self.path.partition("?")[0], self.server.name, self.server.commits
        asked = re.fullmatch(
            f"(?:/api/models|/api/datasets|/datasets)?/{name}/(resolve|tree|revision)/(\\w+)/?(.*)", path
        )
        kind, revision, file = asked.groups() if asked else ("", "", "")
        commit = [*commits][-1] if revision == "main" else revision
        files = commits.get(commit, {})
        if not files or (kind == "resolve" and file not in files):
            missing = "EntryNotFound" if files else "RevisionNotFound" if asked else "RepoNotFound"
            return self.reply(404, b"", {"X-Error-Code": missing})
        if kind == "resolve":
            return self.reply(200, files[file], {"X-Repo-Commit": commit, "ETag": f'"{oid(files[file])}"'})
        tree = [{"type": "file", "path": k, "size": len(v), "oid": oid(v)} for k, v in files.items()]
        info = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        return self.reply(200, json.dumps(tree if kind == "tree" else info).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, content, headers):
        self.send_response(status)
        for header in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


def oid(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def model_hub(name, commits, monkeypatch, cache):
    """`commits` maps each hash to its files' contents, the newest last."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.name, server.commits, url = name, commits, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()
