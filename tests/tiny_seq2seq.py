"""Tiny encoder-decoder models with random weights, and a tokenizer of SentencePiece's kind."""

import string

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

START, END, UNKNOWN = 0, 1, 2
_WORDS = "the cat sat on mat yes no sky is blue why sun rain".split()  # noqa: SIM905
PIECES = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase, *".:?"]
PIECES += [*(f"▁{word}" for word in _WORDS), "at", "es", "▁s", "▁y"]
_T5 = {
    "d_model": 32,
    "d_kv": 6,
    "d_ff": 48,
    "num_heads": 4,
    "num_layers": 3,
    "num_decoder_layers": 2,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 9,
}
_BART = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "max_position_embeddings": 64,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "scale_embedding": True,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
FAMILIES = {
    "t5": ("t5", _T5),
    "flan": ("t5", _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    **{name: (name, _T5) for name in ("mt5", "umt5")},
    **{name: (name, _BART) for name in ("bart", "marian", "mbart", "pegasus", "m2m_100")},
}


def tokenizer():
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=2))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", END)])
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **special)


@torch.no_grad()
def build(family="t5", seed=0, rounded=False, **generation):
    """`rounded` weights fit bfloat16. `generation` goes into its generation config."""
    kind, sizes = FAMILIES[family]
    tokens = {"decoder_start_token_id": START, "pad_token_id": START, "eos_token_id": END}
    if kind == "m2m_100":  # it gives a pad token no position, so its decoder cannot start from one
        tokens["pad_token_id"] = UNKNOWN
    config = AutoConfig.for_model(kind, vocab_size=len(PIECES), **tokens, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForSeq2SeqLM.from_config(config).float()
        for name, weight in model.named_parameters():
            if weight.dim() == 1:
                weight.add_(torch.randn_like(weight), alpha=0.1)
            elif weight.requires_grad:  # fixed sinusoids are not saved
                weight.normal_(std=2 if "relative" in name else 1.5 * weight.shape[-1] ** -0.5)
            if rounded:
                weight.copy_(weight.bfloat16())
        model.lm_head.weight[[START, END, UNKNOWN]] /= 4  # so that a text seldom ends at once
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_()
    model.generation_config.update(**{"forced_eos_token_id": None, **generation})
    return model.eval()


def save(folder, *arguments, **options):
    build(*arguments, **options).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)
