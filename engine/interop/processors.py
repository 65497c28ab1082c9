"""A transformers `LogitsProcessor` as a stage.

`generate` calls a processor once for each token of one text, so it may keep state between calls.
Here texts fork, and are replayed. So the processor itself is the stage's state: each call is made
on a copy, which then belongs to the path that goes on from there.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import Field, PrivateAttr, model_serializer

from engine.errors import DecodingError, quoted, validated
from engine.samplers.maths import Array
from engine.samplers.stage import Context, Stage

Processor = Callable[..., Any]
_SEARCH_DEPTH = 5  # of attributes and containers, when looking for models and tokenizers
_SEARCH_WIDTH = 100  # a larger container holds data


@validated
def from_processor(
    processor: Processor, name: str | None = None, *, stateless: bool = False, device: str = "cpu"
) -> Stage:
    """A stage that calls `processor(input_ids, scores)`, with a batch of one on `device`.

    The engine calls copies, so `processor` is left unchanged. `stateless` promises that its result
    depends on its arguments alone; the object itself is then called, which is quicker.
    """
    if isinstance(processor, type):
        message = f"Give an instance, as in {processor.__name__}(...), and not the class."
        raise DecodingError(message, "processor")
    return ProcessorStage(
        type="processor",
        processor=processor,
        processor_name=name or getattr(processor, "__name__", type(processor).__name__),
        stateless=stateless,
        device=device,
    )


@dataclass(eq=False)
class _Calls:
    """The calls so far, which show when a text stops going straight on."""

    latest: tuple[int, ...] | None = None
    first: "tuple[_State, tuple[int, ...], Array, Array] | None" = None  # until it is repeated

    def go_straight_on_to(self, tokens: tuple[int, ...]) -> bool:
        return self.latest is None or self.latest == tokens[:-1]


@dataclass(eq=False)
class _State:
    processor: Processor  # as it is before this position's call
    calls: _Calls
    shared: Mapping[int, Any] | None  # what its copies share, by id; None if it cannot be copied
    called: Processor | None = None  # the copy that made the latest call here


class ProcessorStage(Stage):
    """Runs a transformers LogitsProcessor.

    `type` has no default, which keeps it out of the samplers that a recipe can name.
    """

    reads = "all"
    advances_on_every_token = restores_tokens = True

    processor: Processor = Field(repr=False)
    processor_name: str
    stateless: bool
    device: str
    _uncopied_calls: _Calls = PrivateAttr(default_factory=_Calls)

    @model_serializer(when_used="json")
    def _refuse_to_be_saved(self) -> Any:
        raise DecodingError(
            f"{self.processor_name} is a Python object, so a recipe or trace that holds it cannot "
            "be saved, shared or sent to a worker. Trace.to_frame() gives the results as a table. "
            "To save the recipe, write the processor as a Stage with a `type`.",
            "chain",
        )

    def title(self) -> str:  # type: ignore[override]
        return self.processor_name

    @property
    def label(self) -> str:
        return self.processor_name

    def start(self) -> _State | None:
        if self.stateless:
            return None
        shared = {id(each): each for each in _not_to_be_copied(self.processor, _SEARCH_DEPTH)}
        try:
            return _State(copy.deepcopy(self.processor, dict(shared)), _Calls(), shared)
        except Exception:  # a lock, or an object of a compiled library, fails in a way of its own
            return _State(self.processor, self._uncopied_calls, None)

    def advance(self, state: _State | None, token: int, before: Array, after: Array) -> Any:
        return state and _State(state.called or state.processor, state.calls, state.shared)

    def apply(self, logits: Array, at: Context) -> Array:
        state, tokens = at.state, at.prompt + at.output
        if state is None:
            return self._call(self.processor, tokens, logits)
        if not state.calls.go_straight_on_to(tokens):
            self._require_that_it_can_branch(state)
        state.called = self._copy(state)
        result = self._call(state.called, tokens, logits)
        if state.calls.latest is None:
            state.calls.first = (state, tokens, logits, result)
        state.calls.latest = tokens
        return result

    def _copy(self, state: _State) -> Processor:
        if state.shared is None:
            return state.processor
        try:
            return copy.deepcopy(state.processor, dict(state.shared))
        except Exception:  # its first call has given it something that cannot be copied
            state.shared = None
            return state.processor

    def _require_that_it_can_branch(self, state: _State) -> None:
        """State in a closure or a global is not copied. Repeating the first call shows it."""
        why = "it cannot be copied"
        if state.shared is not None:
            if state.calls.first is None:
                return
            first_state, tokens, logits, result = state.calls.first
            if np.array_equal(self._call(self._copy(first_state), tokens, logits), result):
                state.calls.first = None
                return
            why = "it keeps state outside its own attributes, or draws unseeded random numbers"
        raise DecodingError(
            f"{self.processor_name} cannot follow a branch, because {why}. It can follow only one "
            "text, token by token, as in one run of sampling or greedy decoding. If its result "
            "depends only on its arguments, say so with from_processor(..., stateless=True).",
            "chain",
        )

    def _call(self, processor: Processor, tokens: tuple[int, ...], logits: Array) -> Array:
        import torch

        given = logits.astype(np.float32)  # as `generate` gives them
        try:
            input_ids = torch.tensor([tokens], dtype=torch.long, device=self.device)
            with torch.no_grad():
                scores = processor(input_ids, torch.tensor(given[None], device=self.device))
        except Exception as error:  # the user's code may raise anything
            message = f"{self.processor_name} failed: {type(error).__name__}: {error}"
            raise DecodingError(message, "chain") from error
        if not (isinstance(scores, torch.Tensor) and scores.shape == (1, len(logits))):
            raise DecodingError(
                f"{self.processor_name} must return a tensor of shape (1, {len(logits)}); got "
                f"{quoted(getattr(scores, 'shape', scores))}.",
                "chain",
            )
        result = scores[0].detach().cpu().double().numpy()
        # A logit that it left alone keeps its full precision.
        return np.where(result == given, logits, result)


def _not_to_be_copied(value: Any, depth: int) -> Iterator[Any]:
    """The models, tokenizers and Python modules that `value` refers to."""
    import torch

    is_tokenizer = hasattr(type(value), "get_vocab")
    is_model = (
        isinstance(value, torch.nn.Module) and depth < _SEARCH_DEPTH and hasattr(value, "config")
    )
    if is_tokenizer or is_model or isinstance(value, ModuleType):
        yield value
    elif depth:
        inner: Any = getattr(value, "__dict__", {}).values()
        if isinstance(value, MethodType):
            inner = [value.__self__]
        elif isinstance(value, list | tuple | dict):
            inner = value.values() if isinstance(value, dict) else value
        for each in inner if len(inner) <= _SEARCH_WIDTH else ():
            yield from _not_to_be_copied(each, depth - 1)
