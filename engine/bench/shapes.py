"""A model of a known shape with random weights: how near a pass comes to the memory's speed."""

import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from engine.bench import peers, report
from engine.bench.speed import ours, race
from engine.drafters.store import WEIGHTS
from engine.errors import DecodingError, quoted
from engine.limits import LIMITS
from engine.models.hub import Progress
from engine.models.spec import ModelSpec
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.vocabulary import Vocabulary

_FIELDS = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "tie_word_embeddings"),
)
SHAPES = {
    "SmolLM2-135M": (49_152, 576, 1536, 30, 9, 3, True),
    "SmolLM2-1.7B": (49_152, 2048, 8192, 24, 32, 32, True),
    "Llama-3-8B": (128_256, 4096, 14_336, 32, 32, 8, False),
}
_PROMPTS = [f"Prompt {n}: every byte of this line is one token of the prompt." for n in range(4)]
_HEADS, _DRAFT_TOKENS, _PROBE_BYTES = 4, 32_000, 1 << 30


def _spec(name: str) -> ModelSpec:
    """Its tokenizer has only the bytes, and no token ends a text."""
    if name not in SHAPES:
        raise DecodingError(f"Unknown shape {quoted(name)}. Choose from: {', '.join(SHAPES)}.")
    sizes: dict[str, Any] = dict(zip(_FIELDS, SHAPES[name], strict=True))
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    config = LlamaConfig(**sizes, max_position_embeddings=8192, eos_token_id=None)
    return ModelSpec(
        name, config, Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend)), ()
    )


def _save_heads(spec: ModelSpec, folder: Path) -> None:
    """Random heads cost what trained ones do. They are only never right."""
    size = spec.config.hidden_size
    tensors = {f"{n}.0.linear.weight": torch.randn(size, size) / size for n in range(_HEADS)}
    save_file(
        {**tensors, "token_map": torch.arange(min(_DRAFT_TOKENS, spec.width))}, folder / WEIGHTS
    )


def reading_rate(device: torch.device) -> float:
    """Bytes a second, in the quickest of several sums over a gigabyte."""
    block, times = torch.ones(_PROBE_BYTES // 4, device=device), []
    for _ in range(8):
        start = time.perf_counter()
        float(block.sum())
        times.append(time.perf_counter() - start)
    return _PROBE_BYTES / min(times)


def measure(
    engine: Engine, name: str, tokens: int, bandwidth: float | None, progress: Progress
) -> dict[str, Any]:
    """Greedy. `bandwidth` is in bytes a second; by default it is measured."""
    spec, loader = _spec(name), engine.registry.loader
    if (size := loader.bytes_needed(spec)) * 2 > loader.free_bytes():
        raise DecodingError(f"{name} beside transformers' copy needs {2 * size / 1e9:.0f} GB.")
    progress("Drawing the weights", None)
    with loader.device:
        source = AutoModelForCausalLM.from_config(spec.config, dtype=torch.bfloat16)
    engine.registry.put(model := loader.convert(spec, source.eval().requires_grad_(False)))
    greedy = {"model": name, "max_tokens": tokens, "strategy": {"type": "greedy"}}
    recipes = [Recipe.model_validate({**greedy, "prompt": prompt}) for prompt in _PROMPTS]
    peer = peers.generate(engine, source.to(loader.dtype), do_sample=False)
    timings = race({report.PLAIN: ours(engine), report.PEER: peer}, recipes, progress)

    steps: dict[bool, list[float]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as folder:
        _save_heads(spec, Path(folder))
        tree = {"type": "speculative", "nodes": min(64, LIMITS.draft_nodes), "greedy": True}
        tree["drafter"] = {"type": "medusa", "heads": folder}
        for drafted in (False, True, True, False):
            progress("Timing rounds of 64 nodes", None)
            recipe = recipes[0].replace(strategy=tree) if drafted else recipes[0]
            ends = [step.seconds for step in engine.run(recipe, {}).steps]
            steps[drafted] += [late - early for early, late in pairwise(ends)]
    step, round = (statistics.median(steps[drafted]) for drafted in (False, True))

    # A step reads every matrix once, but only one row of the embedding.
    read = sum(
        w.numel() for n, w in source.named_parameters(remove_duplicate=False) if "embed" not in n
    )
    read *= 4 if model.info.weights == "float32" else 2
    limit = bandwidth or reading_rate(loader.device)
    return report.figures(model.info, "greedy, random weights", timings) | {
        "shape": {
            "step_ms": 1000 * step,
            "weights_gb": read / 1e9,
            "bandwidth_gb_s": limit / 1e9,
            "bandwidth_is": "given" if bandwidth else "measured",
            "share_of_bandwidth": read / step / limit,
            "round_against_step": round / step,
            "graphs_failed": getattr(model, "failure", None),
        }
    }
