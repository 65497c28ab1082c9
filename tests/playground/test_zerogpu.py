"""The `spaces` package's own wrapper and forked worker. Only its scheduler and its GPU are ours."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
TABS = ("sample", "compare", "beam", "constrain", "speculate")
RECIPE = {"prompt": "The cat", "max_tokens": 6, "seed": 3}


def texts(page, tab):
    from tests.playground.visitor import Visitor

    guest = Visitor(page, tab)
    guest.recipe.update(RECIPE)
    assert guest.job("generate") == []
    return guest, [run.trace.tokens for run in guest.runs]


def visit_a_space(model, heads):
    import torch

    if not torch.version.cuda:  # `spaces` replaces these, so a CPU build must have them too
        torch.version.cuda, torch._C._cuda_init = "12.8", None
        torch.cuda._is_in_bad_fork = bool
    import gradio as gr
    import spaces.zero
    from spaces.zero import client

    from engine.extend import Stage
    from playground.server import zerogpu
    from playground.server.page import Page

    calls, quota = [], {"left": True}

    def schedule(duration, **_):
        if not quota["left"]:
            raise gr.Error("Try again in 3 hours.", title="ZeroGPU quota exceeded")
        calls.append(duration.seconds)
        # Never idle, so every call gets a new worker.
        return SimpleNamespace(idle=False, nvidiaIndex=0, nvidiaUUID="", allowToken="")

    client.schedule, client.api_client = schedule, None
    client.allow = client.release = lambda *_, **__: None
    spaces.zero.torch.init = spaces.zero.torch.move = lambda *_, **__: None

    class Telling(Stage):
        type: str = "telling"

        def apply(self, logits, at):
            raise LookupError(f"in process {os.getpid()}")

    seen = {"emulated": zerogpu.on_zerogpu([model]).load(model).device, "pid": os.getpid()}
    page = Page(zerogpu.on_zerogpu([model], "cpu", heads=[heads]), [model])
    for tab in TABS:
        calls.clear()
        seen[tab] = [texts(page, tab)[1], len(calls)]
    guest, _ = texts(page, "sample")
    calls.clear()
    guest.recipe["chain"] = [{"type": "top_k", "k": 2}]
    seen["slider"] = ["Top-k 2" in str(guest.panel("stages")), len(calls)]
    guest.recipe["chain"] = [{"type": "telling"}]
    seen["failure"] = guest.job("generate")[0][1]
    quota["left"] = False
    seen["quota"] = guest.job("generate")[0][1]
    return seen


@pytest.fixture(scope="module")
def seen(tiny_model, tiny_heads):
    own = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": "", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, __file__, tiny_model, tiny_heads]
    said = subprocess.check_output(command, env=os.environ | own, timeout=600)
    return json.loads(next(line for line in said.splitlines() if line.startswith(b"{")))


@pytest.mark.parametrize("tab", TABS)
def test_each_tabs_run_is_one_call_and_gives_the_usual_tokens(seen, tiny_model, tiny_heads, tab):
    from engine import Engine
    from playground.server.page import Page

    page = Page(Engine("cpu", models=[tiny_model], heads=[tiny_heads]), [tiny_model])
    runs = 2 if tab == "constrain" else 1  # it writes the unconstrained answer afterwards
    assert seen[tab] == [texts(page, tab)[1], runs]


def test_a_slider_costs_no_call(seen):
    assert seen["slider"] == [True, 0]


def test_errors_keep_their_words(seen):
    assert "LookupError: in process" in seen["failure"]
    assert str(seen["pid"]) not in seen["failure"]
    assert seen["quota"] == "ZeroGPU quota exceeded: Try again in 3 hours."


def test_a_model_loads_onto_the_emulated_gpu(seen):
    assert seen["emulated"] == "cuda"


if __name__ == "__main__":
    print(json.dumps(visit_a_space(*sys.argv[1:])))
