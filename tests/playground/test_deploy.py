"""Deploying, through the hub's real client and a stand-in for the hub on the loopback."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from playground import deploy

SPACE = "lab/demo"
PAID_ONLY = "Hosting Gradio Spaces on this hardware requires a PRO subscription."


class Handler(BaseHTTPRequestHandler):
    """One Space. `builds` holds its files as they were after each commit."""

    def do_GET(self):
        hub, route = self.server, urlsplit(self.path).path.removeprefix(f"/api/spaces/{SPACE}")
        if hub.hardware is None:
            self.reply(404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})
        elif route.startswith("/tree/"):
            self.reply(200, [{"type": "file", "path": f, "size": 1, "oid": ""} for f in hub.files])
        elif route == "/runtime":
            self.reply(200, {"stage": "BUILDING", "hardware": {"requested": hub.hardware}})
        else:
            self.reply(200, {"id": SPACE, "sha": "0" * 40})

    def do_POST(self):
        hub, route = self.server, urlsplit(self.path).path.removeprefix(f"/api/spaces/{SPACE}")
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        if route.startswith("/commit/"):
            return self.commit([json.loads(line) for line in sent.splitlines()])
        asked = json.loads(sent)
        if route == "/api/validate-yaml":
            return self.reply(200, {})
        if route.startswith("/preupload/"):
            return self.reply(200, {"files": [self.about(each["path"]) for each in asked["files"]]})
        hardware = asked.get("hardware") or asked.get("flavor") or "cpu-basic"
        if hub.account is None:
            return self.reply(401, {"error": "Invalid username or password."})
        if hub.account == "free" and hardware != "zero-a10g":
            return self.reply(402, {"error": PAID_ONLY})
        made = {"url": f"{hub.url}/spaces/{SPACE}", "stage": "BUILDING"}
        if route == "/api/repos/create" and hub.hardware:
            return self.reply(409, made)
        hub.assigned.append(hardware)
        hub.hardware = hardware
        return self.reply(200, made)

    def about(self, name):
        data = self.server.files.get(name)
        oid = data and hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
        return {"path": name, "uploadMode": "regular", "shouldIgnore": False, "oid": oid}

    def commit(self, lines):
        hub = self.server
        if hub.refuses_commits:
            return self.reply(400, {"error": "The push was rejected."})
        for line in lines:
            if line["key"] == "file":
                hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del hub.files[line["value"]["path"]]
        hub.builds.append(dict(hub.files))
        address = f"{hub.url}/spaces/{SPACE}/commit/{'0' * 40}"
        return self.reply(200, {"commitUrl": address, "commitOid": "0" * 40})

    def reply(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.account = f"http://127.0.0.1:{server.server_port}", "free"
        server.hardware, server.assigned, server.refuses_commits = None, [], False
        server.files, server.builds = {}, []
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)  # as on a user's machine
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_TOKEN", "hf_for_the_stand_in")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The files that should go, which are more than the client puts in one commit by itself."""
    names = ["app.py", "README.md", "LICENSE", "requirements.txt", "pyproject.toml"]
    names += [f"engine/module{number}.py" for number in range(300)]
    (tmp_path / "engine").mkdir()
    for name in [*names, ".env", "engine/keys.txt"]:
        (tmp_path / name).write_bytes(name.encode())
    monkeypatch.setattr(deploy, "ROOT", tmp_path)
    return {name: name.encode() for name in names}


def run(*options):
    return CliRunner().invoke(deploy.app, [SPACE, *options])


def test_a_free_account_deploys_to_zerogpu_and_the_first_build_sees_every_file(hub, checkout):
    refused = run()
    assert (refused.exit_code, hub.hardware, hub.builds) == (2, None, [])
    assert PAID_ONLY in refused.output
    assert "--hardware zero-a10g" in refused.output

    done = run("--hardware", "zero-a10g")
    assert done.stdout == f"Deployed to {hub.url}/spaces/{SPACE}\n"
    assert (hub.assigned, hub.builds) == (["zero-a10g"], [checkout])


def test_deploying_again_replaces_the_app_at_once_and_keeps_the_rest(hub, checkout):
    theirs = {".gitattributes": b"a", "my_plugin.py": b"b"}
    hub.hardware, hub.files = "zero-a10g", theirs | {"app.py": b"old", "engine/gone.py": b"old"}
    assert [run().exit_code, run().exit_code] == [0, 0]
    assert (hub.assigned, hub.builds) == ([], [checkout | theirs])


def test_the_hardware_of_a_space_that_exists_is_changed(hub, checkout):
    hub.hardware = "zero-a10g"
    assert "are on lab/demo, but its hardware could not" in run("--hardware", "l4x1").output
    hub.account = "paid"
    assert run("--hardware", "l4x1").exit_code == 0
    assert (hub.assigned, hub.builds) == (["l4x1"], [checkout])


def test_a_failed_upload_changes_neither_files_nor_hardware(hub, checkout):
    hub.account, hub.hardware, hub.refuses_commits = "paid", "cpu-basic", True
    assert "failed: The push was rejected." in run("--hardware", "l4x1").output
    assert (hub.assigned, hub.files) == ([], {})


def test_unknown_hardware_and_a_missing_login_are_explained(hub, checkout):
    hub.account = None
    assert "ZeroGPU is zero-a10g" in run("--hardware", "zerogpu", "--dry-run").output
    assert "hf auth login" in run().output


def test_every_source_file_of_the_app_goes():
    found = (path for top in ("engine", "playground") for path in (deploy.ROOT / top).rglob("*"))
    sources = [path for path in found if path.is_file() and path.suffix not in ("", ".pyc")]
    assert {path.relative_to(deploy.ROOT).as_posix() for path in sources} <= {*deploy.files()}
