"""Tiny models with random weights, and a tokenizer built on the spot. Nothing is downloaded."""

import functools
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

SPECIAL = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
END = 2  # <|im_end|>
WIDTH = 384
CONTEXT = 256

TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_CORPUS = """Why is the sky blue? The sky is blue because the air scatters short waves of light.
Once upon a time there was a cat, and the cat sat on the mat. Hello world, said the user.
The system and the assistant write one token at a time: first a word, then another word.
Tell me a story about the sea, the sun and the rain. It is a long story with a happy end."""


@functools.cache
def _trained() -> str:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=WIDTH,
        special_tokens=list(SPECIAL),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([_CORPUS], trainer)
    return backend.to_str()


def tokenizer():
    """A byte-level BPE of `WIDTH` tokens: the special ones, all 256 bytes, and English merges."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained()),
        eos_token=SPECIAL[END],
        pad_token=SPECIAL[0],
        chat_template=TEMPLATE,
    )


def _config(family, **given):
    sizes = {
        "vocab_size": WIDTH,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "bos_token_id": 0,
        "pad_token_id": 0,
        "eos_token_id": END,
        "tie_word_embeddings": False,
    }
    where_known = {
        "intermediate_size": 48,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": CONTEXT,
    }
    usual = AutoConfig.for_model(family)
    sizes |= {name: value for name, value in where_known.items() if hasattr(usual, name)}
    return AutoConfig.for_model(family, **(sizes | given))


@torch.no_grad()
def build(family="llama", seed=0, **config):
    """A transformers model in float32 whose weights bfloat16 holds exactly.

    Norms and biases are random too, so that a path which forgets one gives other logits. The
    best token has about a third of the probability; the model seldom writes a special token, a
    control character or part of a character.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(_config(family, **config)).float()
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.add_(torch.randn_like(weight), alpha=0.1)
            else:
                weight.normal_(std=weight.shape[-1] ** -0.5)
        head = model.get_output_embeddings().weight
        head.mul_(3)
        head[[token for token in _unreadable() if token < len(head)]] /= 16
        for weight in model.parameters():
            weight.copy_(weight.bfloat16())
    return model.eval()


@functools.cache
def _unreadable():
    decode = tokenizer().decode
    texts = {token: decode([token], skip_special_tokens=True) for token in range(WIDTH)}
    return [
        token
        for token, text in texts.items()
        if not (text and text.isascii() and text.replace("\n", " ").isprintable())
    ]


def save(folder, family="llama", seed=0, **config) -> str:
    """Write `build`'s model and the tokenizer to `folder`; return the name that loads them."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    build(family, seed, **config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)
