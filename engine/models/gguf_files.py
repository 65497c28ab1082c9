"""What a GGUF file says and transformers' loader leaves unread."""

from pathlib import Path
from typing import Any

_END_KEYS = ("tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id")
# llama.cpp ends a text at these too, since a file lists only one end token.
_END_OF_TURN = (
    "<|eot_id|>",
    "<|eom_id|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
)


def _header(file: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    from transformers.integrations.gguf.reader import read_gguf_metadata

    return read_gguf_metadata(str(file))


def end_tokens(file: Path, tokenizer: Any) -> set[int]:
    metadata, _ = _header(file)
    special = tokenizer.added_tokens_decoder.items()
    named = {id for id, token in special if token.special and token.content in _END_OF_TURN}
    return named | {metadata[key] for key in _END_KEYS if key in metadata}


def complete(model: Any, file: Path) -> tuple[str, ...]:
    """Apply the file's rotary scaling to `model`. Return a note on all that still differs."""
    import torch
    from gguf import GGUFReader
    from transformers.integrations.gguf.gguf_tokenizer_mapping import GGUF_PRE_TOKENIZER_SPLITS

    (metadata, tensors), notes = _header(file), []
    if "rope_freqs.weight" in tensors:  # as Llama 3.1 and 3.2 have: a divisor for each frequency
        (stored,) = (each for each in GGUFReader(file).tensors if each.name == "rope_freqs.weight")
        for name, frequencies in model.named_buffers():
            if name.endswith(("rotary_emb.inv_freq", "rotary_emb.original_inv_freq")):
                frequencies /= torch.tensor(stored.data)

    scaling = metadata.get(f"{metadata['general.architecture']}.rope.scaling.type", "none")
    scaled = scaling != "none" or "rope_factors_long.weight" in tensors
    applied = str(getattr(model.config, "rope_parameters", "")).count("factor")
    if scaled and not applied:
        notes.append(
            "transformers does not read this file's rotary scaling, so the logits differ from "
            "llama.cpp's, the more so the longer the text."
        )
    splitter = metadata.get("tokenizer.ggml.pre", "default")
    if splitter not in ("default", "gpt-2", *GGUF_PRE_TOKENIZER_SPLITS):
        notes.append(
            f"transformers does not know this file's pre-tokenizer, {splitter}, so it may split a "
            "prompt into other tokens than llama.cpp does."
        )
    return tuple(notes)
