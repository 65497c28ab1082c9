"""The device and the dtype that each model gets, on machines that torch is made to report."""

from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig

from engine import DecodingError, Engine
from engine.models import ModelSpec, devices
from engine.models.backends import kernel, linear
from engine.models.loading import Loader
from tests import tiny

GB = 10**9
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
H100, T4, LAPTOP, P100 = ((9, 0), 80 * GB), ((7, 5), 16 * GB), ((8, 6), 4 * GB), ((6, 0), 16 * GB)


def shape(family, width, hidden, mlp, layers, heads, kv_heads):
    sizes = {"vocab_size": width, "hidden_size": hidden, "intermediate_size": mlp}
    counts = {"num_attention_heads": heads, "num_key_value_heads": kv_heads}
    usual = {"tie_word_embeddings": True, "dtype": "bfloat16"}
    return {"model_type": family, "num_hidden_layers": layers, **sizes, **counts, **usual}


MODELS = {
    "GPT-2": {"model_type": "gpt2"},
    "GPT-2 XL": {"model_type": "gpt2", "n_embd": 1600, "n_layer": 48, "n_head": 25},
    "SmolLM2 135M": shape("llama", 49_152, 576, 1536, 30, 9, 3),
    "SmolLM2 1.7B": shape("llama", 49_152, 2048, 8192, 24, 32, 32),
    "Gemma 3 1B": shape("gemma3_text", 262_144, 1152, 6912, 26, 4, 1),
    "Gemma 3 4B": {
        "model_type": "gemma3",
        "text_config": shape("gemma3_text", 262_208, 2560, 10_240, 34, 8, 4),
    },
}


@pytest.fixture
def machine(monkeypatch):
    """Makes torch report these cards, each a compute capability and a memory, or else a Mac."""

    def make(*cards, mac=False, built=CUDA_13):
        def card(device):
            return cards[torch.device(device).index or 0]

        for name, answer in {
            "is_available": lambda: bool(cards),
            "device_count": lambda: len(cards),
            "get_arch_list": lambda: built,
            "get_device_name": lambda device: "card",
            "get_device_capability": lambda device: card(device)[0],
            "get_device_properties": lambda device: SimpleNamespace(total_memory=card(device)[1]),
            "is_bf16_supported": lambda **_: cards[0][0] >= (8, 0),
        }.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mac)
        if mac:
            monkeypatch.setattr(devices, "total_bytes", lambda device: 16 * GB)
            monkeypatch.setattr(kernel, "library", object)

    before = torch.backends.cuda.cudnn_sdp_enabled()
    yield make
    torch.backends.cuda.enable_cudnn_sdp(before)


def chosen(model, device=None, dtype=None):
    spec = ModelSpec(model, AutoConfig.for_model(**MODELS[model]), None, ())
    loader = Loader.on(device, dtype).for_model(spec)
    return f"{loader.device} {devices.dtype_name(loader.dtype)}"


@pytest.mark.parametrize(
    ("card", "model", "expected"),
    [
        (H100, "GPT-2", "cuda float32"),
        (H100, "GPT-2 XL", "cuda float32"),
        (H100, "SmolLM2 135M", "cuda float32"),
        (H100, "SmolLM2 1.7B", "cuda bfloat16"),
        (T4, "SmolLM2 1.7B", "cuda float16"),
        (T4, "Gemma 3 1B", "cuda float32"),
        (T4, "Gemma 3 4B", "cuda bfloat16"),
        (LAPTOP, "GPT-2", "cuda float32"),
        (LAPTOP, "Gemma 3 1B", "cuda bfloat16"),
        (P100, "SmolLM2 1.7B", "cpu float32"),
    ],
)
def test_small_models_get_float32_and_gemma_never_gets_float16(machine, card, model, expected):
    machine(card)
    assert chosen(model) == expected


@pytest.mark.parametrize(
    ("model", "given", "expected"),
    [
        ("SmolLM2 135M", {}, "cpu float32"),
        ("SmolLM2 135M", {"dtype": "float32"}, "cpu float32"),
        ("SmolLM2 135M", {"dtype": "float16"}, "mps float16"),
        ("SmolLM2 135M", {"device": "mps"}, "mps float32"),
        ("SmolLM2 1.7B", {}, "mps float16"),
        ("GPT-2", {}, "mps float32"),
        ("Gemma 3 4B", {}, "mps bfloat16"),
    ],
)
def test_a_mac_runs_a_small_llama_on_the_kernel(machine, model, given, expected):
    machine(mac=True)
    assert chosen(model, **given) == expected


def test_a_mac_with_no_compiler_keeps_to_mps(machine, monkeypatch):
    machine(mac=True)
    monkeypatch.setattr(kernel, "library", lambda: None)
    assert chosen("SmolLM2 135M") == "mps float32"


def test_a_dtype_that_was_asked_for_is_kept(machine):
    machine(H100)
    assert chosen("GPT-2", dtype="bfloat16") == "cuda bfloat16"
    assert chosen("Gemma 3 4B", dtype="float16") == "cuda float16"
    assert chosen("GPT-2", "auto", "auto") == "cuda float32"


@pytest.mark.parametrize("in_memory", [False, True])
def test_the_engine_loads_with_what_was_chosen_for_the_model(
    machine, monkeypatch, tmp_path, in_memory
):
    """A Mac is the one machine whose choice can be carried out with no GPU."""
    library, source = kernel.library, tiny.build().bfloat16()
    if library() is None:
        pytest.skip("there is no C compiler")
    source.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    machine(mac=True)
    monkeypatch.setattr(kernel, "library", library)
    engine, name = Engine(), str(tmp_path)
    info = engine.add_model(name, source, tiny.tokenizer()) if in_memory else engine.load(name)
    assert (info.device, info.dtype, info.weights) == ("cpu", "float32", "packed bfloat16")


@pytest.mark.parametrize(
    ("capability", "built", "runs"),
    [
        ((6, 1), CUDA_13, False),
        ((7, 0), CUDA_13, False),
        ((8, 9), CUDA_13, True),
        ((10, 3), CUDA_13, True),
        ((13, 0), CUDA_13, True),
        ((6, 1), ["sm_50", "sm_60", "sm_70", "sm_90a"], True),
        ((12, 0), ["sm_50", "sm_60", "sm_70", "sm_90a"], False),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_cuda_is_chosen_only_where_torch_has_kernels(machine, capability, built, runs):
    machine((capability, GB), built=built)
    assert devices.pick_device(None).type == ("cuda" if runs else "cpu")


def test_a_card_with_no_kernels_is_passed_over_and_the_trace_says_so(machine, recipe):
    machine(P100, H100)
    assert str(devices.pick_device(None)) == "cuda:1"
    machine(P100)
    with pytest.raises(DecodingError, match=r"no kernels for the card, of compute capability 6\.0"):
        Engine("cuda")
    assert "runs on the CPU. This build of torch" in Engine().run(recipe()).warnings[0]
    assert not [each for each in Engine("cpu").run(recipe()).warnings if "torch" in each]


def test_cudnns_attention_is_switched_off_only_when_cuda_is_used(machine):
    machine(H100)
    torch.backends.cuda.enable_cudnn_sdp(True)
    Engine("cpu")
    assert torch.backends.cuda.cudnn_sdp_enabled()
    Engine("cuda")
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_the_kernels_weights_count_two_bytes_each_on_arm(machine, monkeypatch):
    machine(mac=True)
    monkeypatch.setattr(linear, "can_pack", lambda: False)
    spec = ModelSpec("", AutoConfig.for_model(**MODELS["SmolLM2 135M"]), None, ())
    parameters, output_matrix = 134_515_008, 49_152 * 576
    assert Loader.on("cpu", None).bytes_needed(spec) == 2 * (parameters + output_matrix)
