"""Self-distillation: the model answers many prompts at once, and its states are kept."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engine.errors import DecodingError
from engine.models.prefix_cache import PrefixCache
from engine.models.tree import Model, Node, Request, Scores, Tree
from engine.samplers.maths import ranked, softmax

TOP = 16  # the model's best tokens kept at each position, as soft targets
_PROMPT_TOKENS = 96  # the most that a prompt written by the model may take
_PROMPT_TOP = 200
_MARK = "PROMPT-GOES-HERE"


@dataclass(frozen=True)
class Answer:
    """Row t holds the state from which the model chose `tokens[t]`, and its best logits there.

    Where the prompt's rows are kept too, they come first, and their logits are -inf.
    """

    number: int
    tokens: Tensor  # [length]
    hidden: Tensor  # [length, layers × hidden]
    top_tokens: Tensor  # [length, TOP]
    top_logits: Tensor  # [length, TOP]


Writing = Generator[Request, Scores, Answer]


class Writer:
    """Answer n is to prompt n. Past the last prompt the model writes its own (Xu et al., 2024).

    It keeps the states of `layers`, side by side; with `whole`, those of the prompt too.
    """

    def __init__(
        self,
        model: Model,
        prompts: Sequence[str],
        length: int,
        temperature: float,
        seed: int,
        layers: tuple[int, ...] = (-1,),
        whole: bool = False,
    ) -> None:
        self.layers, self.whole = layers, whole
        self.model, self.prompts, self.length = model, prompts, length
        self.temperature, self.seed = temperature, seed
        spec = model.spec
        self.room = spec.context or 1 << 30
        if self.room < 16:
            raise DecodingError(f"The context of {spec.name} is too short to train on.", "model")
        # What the template puts before and after a prompt; for a base model, just a start.
        self.before, self.after = list(spec.end_tokens[:1]) or spec.vocabulary.encode("\n"), []
        if spec.has_template:
            text = spec.vocabulary.tokenizer.decode(spec.encode_prompt(_MARK, True, None))
            before, _, after = text.partition(_MARK)
            self.before = spec.vocabulary.encode(before) or self.before
            self.after = spec.vocabulary.encode(after)
        self.prefix_cache, tree = PrefixCache(), Tree(model)
        nodes = tree.extend(self.before, None)
        self.opening = _states(model.forward([Request(tree, nodes, 0, layers)])[0])
        self.prefix_cache.remember(tree, nodes[-1])

    def answers(self, numbers: Iterator[int], rows: int) -> Iterator[Answer]:
        """Answers as they finish. Each pass serves `rows` of them, and a free row is refilled."""
        active: list[tuple[Writing, Request]] = []
        while True:
            while len(active) < rows and (number := next(numbers, None)) is not None:
                writing = self._write(number)
                active.append((writing, next(writing)))
            if not active:
                return
            waiting, active = active, []
            scored = self.model.forward([request for _, request in waiting])
            for (writing, _), scores in zip(waiting, scored, strict=True):
                try:
                    active.append((writing, writing.send(scores)))
                except StopIteration as end:
                    yield end.value

    def _write(self, number: int) -> Writing:
        spec, rng = self.model.spec, np.random.default_rng([self.seed, number])
        given = number < len(self.prompts)
        start = spec.encode_prompt(self.prompts[number], True, None) if given else self.before
        start = start[-(self.room // 2) :]
        tree, known = self.prefix_cache.open(self.model, start[:-1])
        tip: Node | None = known[-1] if known else None
        states = [self.opening[: len(known)]]

        def read(tokens: Sequence[int]) -> Generator[Request, Scores, Scores]:
            nonlocal tip
            nodes = tree.extend(tokens, tip)
            tip = nodes[-1]
            scores = yield Request(tree, nodes, logits=1, layers=self.layers)
            states.append(_states(scores))
            return scores

        def sample(top: Any, logits: Any, temperature: float) -> int:
            return int(rng.choice(top, p=softmax(logits[top].astype(np.float64) / temperature)))

        scores = yield from read(start[len(known) :])
        if not given:
            # A base model writes a hot opening and goes on from it.
            for _ in range(min(_PROMPT_TOKENS if self.after else 8, self.room // 4)):
                token = sample(ranked(scores.logits[0], _PROMPT_TOP), scores.logits[0], 1.0)
                if token in spec.end_tokens:
                    break
                scores = yield from read([token])
            if self.after:
                scores = yield from read(self.after)

        tokens = [node.token for node in tip.path()[1:]] if self.whole and tip else []
        tops = [np.zeros(min(TOP, spec.width), np.intp)] * len(tokens)
        logits = [np.full(min(TOP, spec.width), -np.inf, np.float32)] * len(tokens)
        end = len(tokens) + self.length
        while True:
            top = ranked(scores.logits[0], TOP)
            tokens.append(sample(top, scores.logits[0], self.temperature))
            tops.append(top)
            logits.append(scores.logits[0][top])
            if tokens[-1] in spec.end_tokens or len(tokens) == end or len(tree) >= self.room:
                break
            scores = yield from read(tokens[-1:])
        arrays = (torch.from_numpy(np.stack(rows)) for rows in (tops, logits))
        return Answer(number, torch.tensor(tokens), torch.cat(states)[-len(tokens) :], *arrays)


def _states(scores: Scores) -> Tensor:
    """In half precision. Only the outliers of a text's first token come near its limit."""
    return torch.cat(scores.hidden, 1).float().clamp(-6e4, 6e4).to("cpu", torch.float16)
