"""Loads models from a stand-in for Hugging Face on the loopback, and prints what happened.

The hub's client reads its address once, at import, so this runs as a process of its own:
`python -m tests.engine.models.mock_hub MODEL_FOLDER EMPTY_FOLDER`.
"""

import hashlib
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

COMMIT, LATER_COMMIT = "1234567890" * 4, "abcdef0123" * 4


class Hub(BaseHTTPRequestHandler):
    """Every repository of `lab` holds the same files. `lab/gated` lists them and gives none.

    `lab/mirrored` announces a commit that it does not hold.
    """

    def do_GET(self):
        files, path = self.server.files, urlsplit(self.path).path
        self.server.requests.append(path)
        if "/lab/" not in path or LATER_COMMIT in path:
            self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
                for name, data in files.items()
            ]
            self.reply(200, json.dumps(listing).encode())
        elif path.startswith("/api/"):
            commit = LATER_COMMIT if "/mirrored" in path else COMMIT
            self.reply(200, json.dumps({"id": "lab/tiny", "sha": commit}).encode())
        elif "/gated/" in path:
            self.reply(401, b"{}", {"X-Error-Code": "GatedRepo"})
        elif data := files.get(path.rpartition("/")[2]):
            self.reply(200, data, {"ETag": digest(data)})
        else:
            self.reply(404, b"{}", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        usual = {"Content-Length": len(body), "X-Repo-Commit": COMMIT}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


def digest(data):
    return hashlib.sha1(data).hexdigest()


def main(folder, home):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    server.files["unwanted.onnx"] = b"large"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or "PROXY" in name.upper():
            del os.environ[name]
    os.environ.update(HF_HOME=home, HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}")

    from engine import DecodingError, Engine

    def load(name):
        server.requests, progress = [], []
        try:
            result = Engine("cpu").load(name, lambda *report: progress.append(report)).model_dump()
        except DecodingError as error:
            result = {"error": str(error)}
        return result | {"progress": progress, "requests": server.requests}

    results = {
        "first": load("lab/tiny"),
        "again": load("lab/tiny"),
        "mirrored": load("lab/mirrored"),
        "gated": load("lab/gated"),
        "unknown": load("nobody/nothing"),
        "no folder": load(str(Path(home) / "no" / "such" / "folder")),
    }
    Engine("cpu").spec("lab/half")
    server.shutdown()
    server.server_close()
    time.sleep = lambda seconds: None  # the client waits between its tries
    results |= {"offline": load("lab/other"), "half": load("lab/half"), "kept": load("lab/tiny")}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
