import itertools
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import torch
from typer.testing import CliRunner

from engine import DecodingError, Recipe
from engine.bench import llama_cpp, openvino, peers, report
from engine.bench.speed import ours
from engine.cli import app
from engine.models.spec import DEFAULT_MODEL
from tests import tiny


@pytest.fixture
def bench(tiny_model, tmp_path, monkeypatch):
    """The command, given a folder whose model file is empty."""
    monkeypatch.setattr(llama_cpp, "usable", lambda spec: False)
    (tmp_path / "openvino_model.xml").touch()
    usual = ["bench", "--model", tiny_model, "--device", "cpu", "--openvino", str(tmp_path)]
    return lambda *options: CliRunner().invoke(app, [*usual, *options])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "pip install openvino-genai"),
        ("--openvino missing", "There is no openvino_model.xml in missing."),
        ("--dtype bfloat16", "only with --device cpu and --dtype float32"),
        ("--no-peers", "only with the speed benchmark"),
        ("--search", "only with the speed benchmark"),
        ("--sweep top_p.p=0.5", "only with the speed benchmark"),
        ("--shape SmolLM2-135M", "only with the speed benchmark"),
    ],
)
def test_what_cannot_be_measured_ends_with_a_sentence(bench, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "openvino_genai", None)  # whether or not it is installed
    result = bench(*options.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_it_is_reported_with_its_version_and_drawn_as_a_peer(bench, monkeypatch, tmp_path):
    monkeypatch.setattr(openvino, "require_usable", lambda engine, folder: None)
    monkeypatch.setattr(openvino, "load", lambda folder, source: None)
    monkeypatch.setattr(openvino, "method", lambda engine, *_: ours(engine))
    monkeypatch.setattr(report, "version", {"openvino-genai": "1.2"}.get)
    result = bench("--limit", "1", "--max-tokens", "2", "--json", "--plot", f"{tmp_path}/a.svg")
    assert json.loads(result.stdout)["libraries"]["openvino-genai"] == "1.2"
    parts = list(ElementTree.parse(tmp_path / "a.svg").getroot())
    colours = {label.text: bar.get("fill") for label, bar in itertools.pairwise(parts)}
    assert colours["OpenVINO GenAI"] == colours["generate"] != colours["plain"]


def element_type(name):
    return SimpleNamespace(get_type_name=lambda: name)


def exported(model, kind):
    """What the check reads of an OpenVINO model, with every matrix transposed."""

    def constant(weight):
        # OpenVINO shows bfloat16's bits as numpy's float16.
        data = weight.bfloat16().view(torch.float16) if kind == "bf16" else weight.half()
        return SimpleNamespace(
            get_type_name=lambda: "Constant",
            get_element_type=lambda: element_type(kind),
            shape=data.shape,
            data=data.numpy(),
        )

    return SimpleNamespace(get_ops=lambda: [constant(w.data.t()) for w in model.parameters()])


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_a_change_to_one_matrix_makes_another_model(kind):
    source = tiny.build()
    graph = exported(tiny.build(), kind)
    openvino.require_same_weights(graph, source, Path("export"))
    source.model.layers[1].mlp.up_proj.weight.data *= 1.02
    with pytest.raises(DecodingError, match=r"another model: its model\.layers\.1\.mlp\.up_proj"):
        openvino.require_same_weights(graph, source, Path("export"))


@pytest.mark.parametrize("kind", ["u8", "i4", "f32"])
def test_weights_of_another_width_are_refused(kind):
    with pytest.raises(DecodingError, match=f"are {kind}, not 16-bit floats"):
        openvino.require_same_weights(exported(tiny.build(), kind), tiny.build(), Path("export"))


def compiled(*kinds):
    """What the check reads of a compiled model: the types of activations, weights and cache."""
    product = SimpleNamespace(
        get_rt_info=lambda: {"layerType": SimpleNamespace(astype=lambda _: "FullyConnected")},
        inputs=lambda: [
            SimpleNamespace(get_element_type=lambda kind=kind: element_type(kind))
            for kind in kinds[:2]
        ],
    )
    return SimpleNamespace(
        get_runtime_model=lambda: SimpleNamespace(get_ops=lambda: [product]),
        get_property=lambda name: element_type(kinds[2]),
    )


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ("bf16 bf16 f32", "bf16 for the arithmetic"),
        ("f32 f32 f32", "f32 for the weights"),
        ("f32 f16 u8", "u8 for the KV cache"),
    ],
)
def test_a_hint_that_was_not_followed_is_refused(kinds, message):
    openvino.require_equal_precision(compiled("f32", "f16", "f32"))
    with pytest.raises(DecodingError, match=message):
        openvino.require_equal_precision(compiled(*kinds.split()))


def test_a_damaged_export_ends_with_a_sentence(bench):
    pytest.importorskip("openvino_genai", reason="openvino-genai is not installed")
    result = bench()
    assert result.exit_code == 2
    assert "OpenVINO cannot load" in result.stderr


@pytest.mark.hub
def test_a_real_export_writes_our_greedy_tokens_and_samples(engine):
    pytest.importorskip("openvino_genai", reason="openvino-genai is not installed")
    if not (folder := os.environ.get("OPENVINO_EXPORT")):
        pytest.skip(f"OPENVINO_EXPORT does not name an export of {DEFAULT_MODEL}")
    pipeline = openvino.load(Path(folder), peers.load(engine, DEFAULT_MODEL))

    def theirs(recipe, temperature=0, top_p=1):
        return openvino.method(engine, pipeline, temperature, top_p)(recipe).tokens

    story = Recipe(prompt="Tell me a story.", max_tokens=24, strategy={"type": "greedy"})
    answer = story.replace(prompt="What is the capital of France?")
    cut, ended = engine.run(story).tokens, engine.run(answer).tokens
    assert len(ended) < len(cut) == 24
    assert (theirs(story), theirs(answer)) == (cut, ended)
    assert theirs(story, 0.7, 1e-6) == theirs(story, 0.01, 1) == cut
    first, second, again = (theirs(story.replace(seed=seed), 1, 0.9) for seed in (1, 2, 1))
    assert again == first != second
