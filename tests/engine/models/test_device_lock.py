"""One thread at a time on MPS, for which the CPU stands in."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from engine import Engine
from engine.models import device_lock
from tests import tiny


@pytest.mark.parametrize("work", ["load", "add_model", "heads"])
@pytest.mark.parametrize("is_single_threaded", [True, False])
def test_no_weights_go_to_the_device_during_a_pass(
    tiny_model, tiny_draft, tiny_heads, recipe, monkeypatch, work, is_single_threaded
):
    if is_single_threaded:
        monkeypatch.setattr(device_lock, "_SINGLE_THREADED", {"cpu"})
    engine, in_a_pass, go_on = Engine("cpu"), threading.Event(), threading.Event()
    model, source, tokenizer = engine.registry.model(tiny_model), tiny.build(), tiny.tokenizer()
    forward = model.forward

    def held_up(requests):
        in_a_pass.set()
        assert go_on.wait(60)
        return forward(requests)

    monkeypatch.setattr(model, "forward", held_up)
    medusa = {"type": "speculative", "drafter": {"type": "medusa", "heads": tiny_heads}}
    other = {
        "load": lambda: engine.registry.model(tiny_draft),
        "add_model": lambda: engine.add_model("mine", source, tokenizer),
        "heads": lambda: engine.stream(recipe(strategy=medusa)),
    }[work]
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(engine.run, recipe())
        assert in_a_pass.wait(60)
        loading = pool.submit(other)
        finished_meanwhile = wait([loading], timeout=1 if is_single_threaded else 30).done
        go_on.set()
        assert bool(finished_meanwhile) != is_single_threaded
        assert loading.result() is not None
        assert running.result().finish == "length"
