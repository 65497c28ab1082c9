"""Loading on demand, and what happens when memory is short."""

import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from engine import LIMITS, DecodingError, Engine
from engine.models import devices
from engine.models.loading import Loader

NO_MEMORY = [
    MemoryError(),
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
]


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.fixture(scope="module")
def names(tiny_model, tmp_path_factory):
    parent = tmp_path_factory.mktemp("copies")
    return [str(shutil.copytree(tiny_model, parent / name)) for name in "abc"]


@pytest.fixture
def with_room(tiny_model, monkeypatch):
    """Makes an engine that may hold this many tiny models."""

    def make(count):
        engine = Engine("cpu")
        size = engine.registry.loader.bytes_needed(engine.spec(tiny_model))
        monkeypatch.setattr(LIMITS, "model_bytes", int(count * size))
        return engine

    return make


def held(engine, names):
    return [engine.loaded(name) is not None for name in names]


def test_the_model_used_longest_ago_is_unloaded_and_freed(with_room, names, recipe):
    engine, (a, b, c) = with_room(2), names
    for name in (a, b):
        engine.run(recipe(model=name))
    unloaded = weakref.ref(engine.registry.model(b))
    engine.run(recipe(model=a))
    engine.load(c)
    assert held(engine, names) == [True, False, True]
    assert unloaded() is None


def test_asking_what_is_loaded_is_no_use_of_it(with_room, names):
    engine, (a, b, c) = with_room(2), names
    engine.load(a)
    engine.load(b)
    engine.loaded(a)
    engine.load(c)
    assert held(engine, names) == [False, True, True]


def test_a_running_model_stays_until_its_stream_is_dropped(with_room, names, recipe):
    engine, (a, b, _) = with_room(1), names
    stream = engine.stream(recipe(model=a))
    next(stream)
    with pytest.raises(DecodingError, match="there is room for"):
        engine.load(b)
    assert next(stream).position == 1
    del stream
    engine.load(b)
    assert held(engine, names) == [False, True, False]


def test_lanes_whose_models_do_not_fit_together_are_refused(with_room, names, recipe):
    engine, (a, b, _) = with_room(1), names
    with pytest.raises(DecodingError, match="there is room for"):
        engine.compare([recipe(model=a), recipe(model=b)])
    assert engine.run(recipe(model=b)).finish == "length"


def test_a_model_larger_than_free_memory_unloads_nothing(names, monkeypatch):
    engine = Engine("cpu")
    engine.load(names[0])
    monkeypatch.setattr(devices, "free_bytes", lambda device: -1000)
    with pytest.raises(DecodingError, match="Choose a smaller model"):
        engine.load(names[1])
    assert held(engine, names) == [True, False, False]


@pytest.mark.parametrize(
    "place",
    [
        "transformers.AutoModelForCausalLM.from_pretrained",
        "engine.models.backends.fast.FastModel.__init__",
    ],
)
def test_memory_running_out_in_a_load_leaves_the_engine_usable(place, recipe, monkeypatch):
    engine = Engine("cpu")
    with monkeypatch.context() as patch:
        patch.setattr(place, raising(NO_MEMORY[2]))
        with pytest.raises(DecodingError, match=r"(?i)memory.*Choose a smaller model"):
            engine.run(recipe())
    assert engine.run(recipe()).finish == "length"


@pytest.mark.parametrize("error", NO_MEMORY, ids=["python", "cuda", "cpu"])
def test_memory_running_out_in_a_pass_leaves_the_engine_usable(cold, model, recipe, error):
    expected = cold.run(recipe()).tokens
    stream = cold.stream(recipe())
    next(stream)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "forward", raising(error))
        with pytest.raises(DecodingError, match="Memory ran out"):
            stream.finish()
    assert stream.trace.tokens == expected[:1]
    assert cold.run(recipe()).tokens == expected


def test_threads_share_one_load_which_reports_its_progress(tiny_model, monkeypatch):
    engine, loads, reports, load = Engine("cpu"), [], [], Loader.load
    monkeypatch.setattr(Loader, "load", lambda *args: loads.append(1) or load(*args))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: engine.load(tiny_model, lambda *r: reports.append(r)), range(4)))
    assert len(loads) == 1
    assert [share for _, share in reports if share is not None] == [0.5, 1]


def test_only_listed_models_are_offered(names):
    with pytest.raises(DecodingError, match="Unknown model") as caught:
        Engine("cpu", models=names[:1]).load(names[1])
    assert f"Choose from: {names[0]}." in str(caught.value)


def test_checking_a_recipe_loads_no_weights(tiny_model, recipe):
    engine = Engine("cpu")
    assert engine.plan(recipe()).recipe.seed == 1
    assert engine.loaded(tiny_model) is None
