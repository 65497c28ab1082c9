import json

import pytest
from typer.testing import CliRunner

from engine import __version__
from playground import launch
from playground.server import app


@pytest.fixture
def start(monkeypatch):
    pages = []
    monkeypatch.setattr(app, "serve", lambda page: pages.append(page))
    monkeypatch.setattr(launch, "share_one_heap", lambda: None)
    return lambda *options, **env: (CliRunner().invoke(launch.app, options, env=env), pages)


def test_a_server_is_read_whole_from_its_variable_and_the_page_opens_on_it(start, tiny_model):
    server = {"model": tiny_model, "url": "http://127.0.0.1:8000", "name": "A big one"}
    _, (page,) = start(PLAYGROUND_SERVER=json.dumps([server]))
    assert page.boot()["work"]["recipe"]["model"] == "A big one"


def test_a_badly_listed_server_stops_the_start(start, tiny_model, tmp_path):
    clash = {"model": tiny_model, "url": "http://127.0.0.1:8000", "name": launch.MODELS[1]}
    cases = {
        f"{tiny_model}=http://": "and then a host",
        f"{tmp_path}=http://127.0.0.1:8000": str(tmp_path),
        json.dumps(clash): "is a model's name",
    }
    for given, said in cases.items():
        result, pages = start("--server", given)
        assert (result.exit_code, pages, said in result.stderr) == (2, [], True)


def test_one_command_has_them_all(start, tiny_model, tmp_path):
    assert start("--version")[0].stdout == f"decoding-playground {__version__}\n"
    listed = start("--help")[0].stdout
    assert all(name in listed for name in ("run", "check", "bench", "train", "samplers", "deploy"))
    (tmp_path / "recipe.json").write_text(json.dumps({"model": tiny_model, "prompt": "Hi"}))
    result, pages = start("run", str(tmp_path / "recipe.json"), "--json", PLAYGROUND_DEVICE="cpu")
    assert (json.loads(result.stdout)["finish"], pages) in [("length", []), ("stop", [])]
    assert "app.py" in start("deploy", "someone/space", "--dry-run")[0].stdout
    assert "--unroll" in start("train", "eagle", "--help")[0].stdout


def test_an_option_before_a_command_is_not_silently_dropped(start):
    result, _ = start("--plugin", "mine.py", "samplers")
    assert (result.exit_code, "after its name" in result.stderr) == (2, True)
