import gc

import pytest
import torch
from typer.testing import CliRunner

from engine import Engine
from engine.cli import app
from engine.drafters import costs
from engine.extend import Detail, Drafter, Stage, Strategy
from tests import tiny


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk the libraries that are imported by now


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny Llama with a chat template and a context of 256."""
    return tiny.save(tmp_path_factory.mktemp("models") / "tiny-llama")


@pytest.fixture(scope="session")
def engine():
    return Engine(device="cpu")


@pytest.fixture(scope="session")
def tiny_draft(tmp_path_factory):
    """`tiny_model` with noise in its weights, so that its guesses are right about half the time."""
    folder, model = tmp_path_factory.mktemp("models") / "tiny-draft", tiny.build()
    random = torch.Generator().manual_seed(1)
    for weight in model.parameters():
        noise = torch.randn(weight.shape, generator=random) * weight.data.std() / 5
        weight.data = (weight.data + noise).bfloat16().float()
    model.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def _trained(kind, model, folder, options):
    """Heads for `model`, trained by the command."""
    options = f"--tokens 4000 --length 32 {options} --device cpu --out {folder}"
    result = CliRunner().invoke(app, ["train", kind, "--model", model, *options.split()])
    assert result.exit_code == 0, result.output
    return str(folder)


@pytest.fixture(scope="session")
def tiny_heads(tmp_path_factory, tiny_model):
    return _trained("medusa", tiny_model, tmp_path_factory.mktemp("heads"), "--epochs 25 --heads 3")


@pytest.fixture(scope="session")
def tiny_eagle(tmp_path_factory, tiny_model):
    return _trained("eagle", tiny_model, tmp_path_factory.mktemp("eagle"), "--epochs 45 --unroll 2")


@pytest.fixture(scope="session", autouse=True)
def _no_heads_of_this_machine(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def free_nodes(monkeypatch):
    """A sized drafter fills its budget, so that no test of the page depends on a clock."""

    def measure(model, trained, budget, resources):
        return costs.Costs((1.0,) * (budget + 1), 0.0)

    monkeypatch.setattr(costs, "measure", measure)


@pytest.fixture
def own_registries(monkeypatch):
    """Types that the test defines are forgotten after it."""
    from playground.features.base import registry  # here, so that the GPU tests need only `engine`
    from playground.features.base.feature import Feature

    registry.features()  # the built-in ones must outlast the test
    for family in (Stage, Strategy, Drafter, Detail, Feature):
        monkeypatch.setattr(family, "registry", dict(family.registry))
