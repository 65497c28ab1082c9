import threading

import pytest

from engine import Engine
from playground.server.page import Page
from tests.playground.visitor import Visitor


@pytest.fixture
def host(tiny_model, tiny_draft, tiny_heads):
    """Each call starts another server."""
    models = [tiny_model, tiny_draft]
    return lambda: Page(Engine("cpu", models=models, heads=[tiny_heads]), models, tiny_draft)


@pytest.fixture
def page(host):
    return host()


@pytest.fixture
def visit(page):
    def visitor(tab="sample", **recipe):
        guest = Visitor(page, tab)
        guest.recipe.update({"prompt": "The cat", "max_tokens": 6, **recipe})
        return guest

    return visitor


@pytest.fixture
def stop_after(page, tiny_model, monkeypatch):
    """`stop_after(guest, name, passes)` runs a job, and presses Stop during that pass."""

    def run(guest, name, passes):
        model, seen = page.engine.registry.model(tiny_model), []
        forward = model.forward

        def counted(requests):
            seen.append(requests)
            if len(seen) == passes:
                task = page.jobs.tasks["job"]
                task.stopped = True
                threading.Thread(target=task.stop).start()
            return forward(requests)

        with monkeypatch.context() as patch:
            patch.setattr(model, "forward", counted)
            assert guest.job(name) == []
        assert len(seen) >= passes

    return run


@pytest.fixture(autouse=True)
def _no_timed_trees(free_nodes):
    pass
