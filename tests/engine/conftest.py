import pytest
from hypothesis import settings

from engine import Engine
from engine.extend import Stage
from engine.vocabulary import Vocabulary
from tests import tiny

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, report_multiple_bugs=False
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def vocabulary():
    return Vocabulary(tiny.tokenizer())


@pytest.fixture
def registry():
    """The registry of stages, put back as it was after the test."""
    before = dict(Stage.registry)
    yield Stage.registry
    Stage.registry.clear()
    Stage.registry.update(before)


@pytest.fixture
def recipe(tiny_model):
    """Makes a short seeded recipe for the tiny model, which runs to its length limit."""
    usual = {"model": tiny_model, "prompt": "Why is the sky blue?", "seed": 1, "max_tokens": 12}
    return lambda **changes: usual | changes


@pytest.fixture(scope="session")
def _own_engine(tiny_model):
    engine = Engine(device="cpu")
    engine.load(tiny_model)
    return engine


@pytest.fixture
def cold(_own_engine):
    """An engine that holds the tiny model and remembers no earlier run."""
    _own_engine.registry.prefix_cache.forget()
    return _own_engine


@pytest.fixture
def model(cold, tiny_model):
    """The tiny model inside `cold`."""
    return cold.registry.model(tiny_model)


@pytest.fixture
def passes(model, monkeypatch):
    """For each pass that `model` makes, the number of nodes in each request."""
    seen, forward = [], model.forward

    def counted(requests):
        seen.append([len(request.nodes) for request in requests])
        return forward(requests)

    monkeypatch.setattr(model, "forward", counted)
    return seen
