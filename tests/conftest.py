import pytest

from engine import Engine
from tests import tiny


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny Llama with a chat template and a context of 256."""
    return tiny.save(tmp_path_factory.mktemp("models") / "tiny-llama")


@pytest.fixture(scope="session")
def engine():
    return Engine(device="cpu")
