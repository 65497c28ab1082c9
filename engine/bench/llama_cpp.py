"""llama.cpp with F16 weights, to measure against. It needs llama-cpp-python and gguf."""

import importlib.util
import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from engine.bench.speed import Method, Output
from engine.models.backends.fast import in_pairs
from engine.models.spec import ModelSpec
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine

_NORMAL, _CONTROL = 1, 3  # GGUF's kinds of token


def usable(spec: ModelSpec) -> bool:
    """Whether it is installed, and this is a plain Llama with a byte-pair tokenizer."""
    config, tokenizer = spec.config, getattr(spec.vocabulary.tokenizer, "backend_tokenizer", None)
    return (
        all(map(importlib.util.find_spec, ("llama_cpp", "gguf")))
        and config.model_type == "llama"
        and config.rope_parameters["rope_type"] == "default"
        and type(getattr(tokenizer, "model", None)).__name__ == "BPE"
    )


def write_gguf(
    spec: ModelSpec, source: Any, path: Path, dtype: torch.dtype = torch.float16
) -> None:
    """transformers' model as a file for llama.cpp, which is to be given token ids."""
    import gguf

    config, file = source.config, gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    tokenizer, ids = spec.vocabulary.tokenizer, range(spec.width)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list([tokenizer.convert_ids_to_tokens(id) or f"[{id}]" for id in ids])
    file.add_token_types([_CONTROL if id in spec.vocabulary.special else _NORMAL for id in ids])
    file.add_token_merges([" ".join(pair) for pair in merges])
    file.add_bos_token_id(0)
    file.add_eos_token_id((*spec.end_tokens, 0)[0])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in source.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs
            weight = in_pairs(weight, config.head_dim)
        stored = weight.detach().to("cpu", dtype if weight.dim() == 2 else torch.float32)
        file.add_tensor(str(names.get_name(name, [".weight", ".bias"])), stored.numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def method(
    engine: Engine, spec: ModelSpec, source: Any, temperature: float, top_p: float
) -> Method:
    from llama_cpp import Llama

    threads, context = torch.get_num_threads(), min(spec.context or 4096, 4096)
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(spec, source, path := Path(folder, "model.gguf"))
        llama = Llama(
            str(path),
            n_ctx=context,
            n_threads=threads,
            n_threads_batch=threads,
            n_gpu_layers=-1 if source.device.type != "cpu" else 0,
            use_mmap=False,
            verbose=False,
        )

    def run(recipe: Recipe) -> Output:
        start, tokens = engine.plan(recipe).start, list[int]()
        llama.reset()
        llama.set_seed(recipe.seed or 0)
        samplers = {"temp": temperature, "top_p": top_p, "top_k": 0, "min_p": 0.0}
        for token in llama.generate(start.chain.context.prompt, repeat_penalty=1.0, **samplers):
            tokens.append(token)
            if token in start.rules.end_tokens or len(tokens) == start.room:
                break
        return Output(tokens, len(tokens))

    return run
