"""Errors name none of the server's paths."""

import sys
from pathlib import Path

import pytest

from engine import DecodingError, Engine
from engine.extend import Stage
from playground.runs.private import without_paths
from playground.server.page import Page
from tests.playground.visitor import Visitor


def test_a_path_is_cut_to_its_last_part(tmp_path):
    (folder := tmp_path / "My own" / "heads").mkdir(parents=True)
    said = f"The heads in {folder} lack '{folder / 'a.bin'}'. See {Path(sys.prefix, 'x.py')}."
    assert without_paths(said) == "The heads in heads lack 'a.bin'. See x.py."


@pytest.mark.parametrize(
    "said",
    [
        "The schema is not valid at /properties/name: it is not an object.",
        "$ref at #/tmp/a names https://example.com/tmp/a/b, which is elsewhere.",
        r"Unknown model 'owner/name/file.gguf', or \d\w/2.",
    ],
)
def test_what_only_looks_like_a_path_stays(said):
    assert without_paths(said) == said


@pytest.mark.parametrize("raised", [DecodingError, OSError])
def test_a_jobs_error_goes_to_the_log_whole(visit, own_registries, caplog, raised):
    class Reads(Stage):
        type: str = "reads"

        def apply(self, logits, at):
            raise raised(f"{__file__} cannot be read.")

    guest = visit()
    assert guest.job("generate") == []
    guest.recipe["chain"] = [{"type": "reads"}]
    for found in (guest.job("generate"), guest.view()["problems"]):
        assert found
        assert str(Path(__file__).parent) not in str(found)
    assert __file__ in caplog.text


def test_a_path_that_the_visitor_typed_stays(visit):
    ((_, said),) = visit(model=sys.prefix).job("generate")
    assert repr(sys.prefix) in said


def test_damaged_heads_are_named_without_their_folder(tiny_model, tmp_path):
    (heads := tmp_path / "heads").mkdir()
    (heads / "medusa_lm_head.safetensors").write_text("no weights")
    engine = Engine("cpu", models=[tiny_model], heads=[f"{tiny_model}={heads}"])
    guest = Visitor(Page(engine, [tiny_model]), "speculate")
    guest.recipe["max_tokens"], guest.ui["drafter"] = 2, "medusa"
    ((_, said),) = guest.job("generate")
    assert said.startswith("The heads in heads cannot draft")
    guest.ui["drafter"] = "auto"
    assert guest.job("generate") == []
    assert "The heads in heads cannot draft" in str(guest.trace.warnings)
