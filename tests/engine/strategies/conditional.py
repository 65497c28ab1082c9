"""A model that masking misleads, and its distributions by brute force with plain transformers."""

import functools
from collections import Counter

import torch
from transformers import AutoModelForCausalLM

from tests import tiny

OPTIONS = ("the", "tea", "a", "at")
RULE = {"type": "choice", "options": OPTIONS}
PROMPT = "The cat"


def save_model(folder):
    """A tiny model that keeps to the letters of `OPTIONS`, so that valid texts are not rare."""
    model, tokenizer = tiny.build("gptj", seed=15, rotary_dim=4), tiny.tokenizer()
    favoured = [tiny.END, *(id for id, text in _texts().items() if text and {*text} <= {*"thea"})]
    model.lm_head.weight.data /= 2
    model.lm_head.bias.data[favoured] += 8
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@functools.cache
def _texts():
    decode = tiny.tokenizer().decode
    return {id: decode([id], skip_special_tokens=True) for id in range(tiny.WIDTH)}


class Oracle:
    def __init__(self, folder):
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
        self._prompt = tiny.tokenizer().encode(PROMPT)
        self.probs = functools.cache(self._probs)

    @torch.inference_mode()
    def _probs(self, tokens):
        logits = self._model(torch.tensor([[*self._prompt, *tokens]])).logits[0, -1]
        return logits.double().softmax(0).tolist()

    def text(self, tokens):
        return "".join(_texts()[token] for token in tokens)

    def allowed(self, tokens):
        text = self.text(tokens)
        fitting = [
            id
            for id, piece in _texts().items()
            if piece and any(option.startswith(text + piece) for option in OPTIONS)
        ]
        return fitting + ([tiny.END] if text in OPTIONS else [])

    def legal_mass(self, tokens):
        return sum(self.probs(tokens)[token] for token in self.allowed(tokens))

    def masses(self, prefix=(), longest=99):
        """For each text: its probability with no mask, and under masking."""
        model, masking = Counter(), Counter()

        def walk(tokens, p, q):
            probs, legal = self.probs(tokens), self.legal_mass(tokens)
            for token in self.allowed(tokens) if len(tokens) < longest else ():
                if token == tiny.END:
                    model[self.text(tokens)] += p * probs[token]
                    masking[self.text(tokens)] += q * probs[token] / legal
                else:
                    walk((*tokens, token), p * probs[token], q * probs[token] / legal)

        walk(tuple(prefix), 1.0, 1.0)
        return model, masking


def normalised(masses):
    return {text: mass / sum(masses.values()) for text, mass in masses.items()}


def distance(one, other):
    return sum(abs(one.get(text, 0) - other.get(text, 0)) for text in {*one, *other}) / 2


def recipe_for(folder, **changes):
    usual = {"model": folder, "prompt": PROMPT, "chat": False, "constraint": RULE, "seed": 1}
    return usual | changes
