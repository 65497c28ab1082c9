"""One candidate output of a run: its text, its sampler state and its place in the KV cache."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from engine.constraints.mask import jumped_tokens
from engine.decoding.history import diverge
from engine.decoding.path import Path
from engine.decoding.sequence import TokenSequence, logit_lens, read_only
from engine.errors import DecodingError, quoted
from engine.records.choice import Choice, Finish, Terms
from engine.samplers.chain import Outcome, token_ids
from engine.samplers.maths import Row, without
from engine.samplers.table import Table, tabulate

if TYPE_CHECKING:
    from torch import Tensor


class Recorder(Protocol):
    """What a branch needs of its run."""

    prompt: tuple[int, ...]
    forced: tuple[int, ...]

    def record(self, path: Path, outcome: Outcome, choice: Choice, logits: Row) -> Path: ...

    def note_replaced_logits(self) -> None: ...


@dataclass(frozen=True)
class _Altered:
    """How the chain's logits differ from the model's, at the next position only."""

    label: str
    replaced: Row | None = None
    excluded: tuple[int, ...] = ()


class Branch:
    """`append` writes a token, and `Run.forward` brings the logits that follow it."""

    def __init__(self, run: Recorder, path: Path, sequence: TokenSequence) -> None:
        self.path = path
        self.given_logits: Row | None = None  # for a forced position, in place of a pass
        self.given_states: dict[int, Tensor] = {}  # likewise: [1, hidden], by layer
        self._run = run
        self._sequence = sequence
        self._altered: _Altered | None = None
        self._outcome: Outcome | None = None

    def __repr__(self) -> str:
        return f"Branch(text={self.text!r}, finish={self.finish!r})"

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.path.tokens

    @property
    def text(self) -> str:
        return self.path.text

    @property
    def finish(self) -> Finish | None:
        """Why it has ended; None while it can go on."""
        return self.path.finish

    @property
    def choices(self) -> list[Choice]:
        """The record of each of its positions."""
        return [entry.choice for entry in diverge(None, self.path.history)[1] if entry.choice]

    @property
    def forced_token(self) -> int | None:
        """The token that the recipe's `prefix` puts next, whatever the strategy picks."""
        forced, position = self._run.forced, len(self.tokens)
        return forced[position] if position < len(forced) else None

    @property
    def sequence(self) -> TokenSequence:
        """The prompt and the output, as the model's context."""
        behind = len(self._run.prompt) + len(self.tokens) - self._sequence.length
        if behind < 0:
            raise DecodingError(
                "This branch's sequence holds tokens that the branch has not written. To look "
                "ahead, extend `branch.sequence.fork()`."
            )
        if behind > 0:
            self._sequence.extend(self.tokens[-behind:])
        return self._sequence

    @sequence.setter
    def sequence(self, sequence: TokenSequence) -> None:
        """Take over a fork that has already read the tokens of this branch."""
        self._sequence = sequence

    @property
    def cached(self) -> TokenSequence:
        """`sequence` as it is, which may lack the newest tokens."""
        return self._sequence

    @property
    def logits(self) -> Row:
        """The model's logits for the next token. They are read-only."""
        return self.sequence.logits if self.given_logits is None else read_only(self.given_logits)

    def hidden_states(self, layer: int) -> Tensor:
        given = self.given_states.get(layer)
        return self.sequence.hidden_states(layer) if given is None else given

    def layer_logits(self, layer: int, normalise: bool = True) -> Row:
        row: Row = self.logit_lens([layer], normalise)[0]
        return row

    def logit_lens(self, layers: Sequence[int], normalise: bool = True) -> Row:
        """[layers, vocabulary]: `layer_logits` for several layers, in one matrix product."""
        states = [self.hidden_states(layer)[-1:] for layer in layers]
        return logit_lens(self._sequence.model, layers, states, normalise)

    @property
    def outcome(self) -> Outcome:
        """The next token's distribution, after the constraint and the samplers."""
        self._require_unfinished()
        if self._outcome is None:
            excluded = self._altered.excluded if self._altered else ()
            self._outcome = self.path.chain.apply(without(self._stored_logits, excluded))
        return self._outcome

    def replace_logits(self, logits: Row, label: str) -> None:
        """Give the chain other logits for the next token. `label` names their column."""
        try:
            row = np.array(logits.tolist() if hasattr(logits, "detach") else logits, np.float32)
        except (TypeError, ValueError):
            raise DecodingError(f"Expected a row of logits; got {quoted(logits)}.") from None
        if row.shape != self.logits.shape:
            raise DecodingError(f"Expected {len(self.logits):,} logits; got shape {row.shape}.")
        self._run.note_replaced_logits()
        excluded = self._altered.excluded if self._altered else ()
        self._altered, self._outcome = _Altered(label, row, excluded), None

    def exclude(self, tokens: Iterable[int], label: str) -> None:
        """Remove `tokens` before the chain runs, for the next token."""
        if ids := token_ids(tokens, len(self.logits), "tokens"):
            before = self._altered or _Altered(label)
            self._altered = _Altered(label, before.replaced, (*before.excluded, *ids))
            self._outcome = None

    def append(
        self, token: int | None, terms: Terms | None = None, *, outcome: Outcome | None = None
    ) -> None:
        """Write `token`, or end at a dead end if it is None. `terms` say why it was picked.

        Give `outcome` if the chain has already been run here by other means.
        """
        self._require_unfinished()
        if not isinstance(terms, Terms | None):
            raise DecodingError(f"Expected Terms; got {quoted(terms)}.", "terms")
        outcome = outcome or self.outcome
        token = None if token is None else self._token_id(token)
        self._write(token, outcome, tabulate(outcome, [token, self.forced_token]), terms)

    def peek(self, token: int) -> Path:
        """The path that `append(token)` would make. Nothing is recorded."""
        return self.path.extend(self.outcome.after(self._token_id(token)))

    def fork(self) -> Branch:
        """An independent branch with the same text. The two share their cache slots."""
        twin = copy.copy(self)
        twin._sequence = self.sequence.fork()
        return twin

    def children(self, tokens: Sequence[int]) -> list[Branch]:
        """A fork for each token, with it appended. Their records share one table."""
        tokens = token_ids(tokens, len(self.outcome.logits), "tokens")
        table, forks = tabulate(self.outcome, tokens), [self.fork() for _ in tokens]
        for fork, token in zip(forks, tokens, strict=True):
            fork._write(token, self.outcome, table, None)
        return forks

    def end(self, finish: Finish, why: str) -> None:
        """Finish for a reason of the strategy's. `why` is a sentence for the user."""
        self.path = self.path.ended(finish, why)

    def drop_results(self) -> None:
        """Free its logits while it is set aside. `Run.forward` brings them back."""
        self.sequence.drop_results()
        self._altered = self._outcome = None

    def release(self) -> None:
        """Give back its cache slots. Its text and its records can still be read and shown."""
        self._sequence.release()
        self._altered = self._outcome = None

    @property
    def _stored_logits(self) -> Row:
        """The model's, or those that replace them. Excluded tokens are recorded on the choice."""
        replaced = self._altered.replaced if self._altered else None
        return self.logits if replaced is None else replaced

    def _token_id(self, token: int) -> int:
        return token_ids([token], self._sequence.model.spec.width, "token")[0]

    def _write(
        self, picked: int | None, outcome: Outcome, table: Table, terms: Terms | None
    ) -> None:
        forced, logits = self.forced_token, self.logits
        choice = Choice.of(table, picked if forced is None else forced, picked, forced is not None)
        if forced is not None and (index := outcome.remover(forced)) is not None:
            choice = choice.model_copy(update={"removed_by": outcome.chain.stages[index].type})
        if choice.token is not None and choice.token == next(jumped_tokens(outcome.chain), None):
            choice = choice.model_copy(update={"jumped": True})
        if altered := self._altered:
            choice = choice.instead_of(altered.label, logits, without=altered.excluded)
        elif outcome.chain.context.is_healing:
            choice = choice.instead_of("Model, healed", logits)
        if terms:
            choice = choice.model_copy(update={"terms": terms})
        self.path = self._run.record(self.path, outcome, choice, self._stored_logits)
        self.given_logits = self._altered = self._outcome = None
        self.given_states = {}

    def _require_unfinished(self) -> None:
        if self.finish:
            raise DecodingError(f"This branch has finished, so it cannot go on. {self.path.why}")
