"""One recipe being decoded: how a strategy asks for passes, and reports its steps."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import NonNegativeInt

from engine.constraints.mask import jumped_tokens
from engine.decoding.branch import Branch
from engine.decoding.history import History, LogitRows, LogitsRecorder, diverge
from engine.decoding.path import Path
from engine.decoding.sequence import SequenceGroup, TokenSequence
from engine.drafters.base import Drafting
from engine.errors import DecodingError, quoted, validated
from engine.limits import LIMITS, at_most
from engine.models import precision
from engine.models.prefix_cache import PrefixCache
from engine.models.spec import ModelSpec
from engine.models.tree import Model, Node, Prefill, Request, Scores, Tree
from engine.records.choice import Choice
from engine.records.detail import Detail
from engine.records.steps import Step
from engine.samplers.chain import Chain, Outcome, token_ids
from engine.samplers.maths import Row, keep
from engine.samplers.rng import RngStream, generator

if TYPE_CHECKING:
    from torch import Tensor

_FORCED_AT_ONCE = 128  # rows of logits held at one time while forced tokens are read
_UNDECLARED = (
    "The strategy replaces the model's logits, but does not set `replaces_logits = True`. "
    "Logits that are rebuilt for this run will be the model's."
)


@dataclass(frozen=True)
class Move:
    """A step that was taken, and the output after it."""

    path: Path
    step: Step
    provisional: bool = False  # the text may still be taken back, so none of it is released


T = TypeVar("T")
# A strategy yields requests and is sent their scores, or yields a move and is sent nothing.
Rounds = Generator[Request | tuple[Request, ...] | Move, Any, T]
Pick = Callable[[Outcome], int | None]
Append = Callable[[Branch], Detail | None]  # it writes a forced token, and may describe that step


@dataclass(frozen=True)
class RunInputs:
    """What a run takes from its recipe."""

    start: Path
    forced: tuple[int, ...]
    encode: Callable[[ModelSpec, str], list[int]]  # a text, put in the place of its question
    replaces_logits: bool


class Run:
    """Methods that need the model are generators: call them with `yield from`."""

    def __init__(
        self,
        model: Model,
        helpers: Mapping[str, Model],
        prefix_cache: PrefixCache,
        inputs: RunInputs,
        logits: LogitRows | None,
    ) -> None:
        self.model = model
        self.helpers = helpers  # the strategy's other models, by name
        self.prefix_cache = prefix_cache
        self.start = inputs.start
        self.prompt = inputs.start.chain.context.prompt
        self.source = inputs.start.chain.context.source  # what an encoder reads, if there is one
        self.forced = inputs.forced
        self.logits = logits  # the caller's: it serves forced positions, and is filled
        self.warnings: list[str] = []  # for the trace
        self.drafting: Drafting | None = None
        self.reused = 0  # tokens that the prefix cache supplied
        self.ended = False
        self._inputs = inputs
        self._main = SequenceGroup(Tree(model, source=self.source))
        self._shown: History | None = None
        self._recorder = None if logits is None else LogitsRecorder(logits, len(self.forced))

    @property
    def tree(self) -> Tree:
        return self._main.tree

    @property
    def models(self) -> tuple[Model, ...]:
        """Those that must stay loaded."""
        drafters = self.drafting.models if self.drafting else ()
        return () if self.ended else (self.model, *self.helpers.values(), *drafters)

    def prefill(
        self,
        pick: Pick,
        layers: Iterable[int] = (),
        whole_prompt: bool = False,
        append: Append | None = None,
        jump: bool = False,
    ) -> Rounds[Branch]:
        """Read the prompt and write the forced tokens, each as a step; return the branch.

        `pick` says what the strategy would have taken at a forced position. A strategy that alters
        the logits there gives `append`, which writes one token on the branch. With `whole_prompt`
        no cache is used, so the branch has the `layers` of every token. With `jump` it goes on as
        `Run.jump` does, in the same pass.
        """

        def append_picked(branch: Branch) -> None:
            branch.append(pick(branch.outcome))

        use_stored = not (whole_prompt or append)
        return self._prefill(append or append_picked, tuple(layers), whole_prompt, use_stored, jump)

    def _prefill(
        self,
        append: Append,
        layers: tuple[int, ...],
        whole_prompt: bool,
        use_stored: bool,
        jump: bool = False,
    ) -> Rounds[Branch]:
        self.model.check_layers(layers)
        branch = Branch(self, self.start, TokenSequence(self._main))

        def write_forced(logits: Row, states: Sequence["Tensor"] = ()) -> Move:
            branch.given_logits, branch.given_states = (
                logits,
                dict(zip(layers, states, strict=False)),
            )
            detail = _append_jumped(branch) if branch.forced_token is None else append(branch)
            return self.step(branch, detail)

        for row in self._stored_rows() if use_stored else ():
            yield write_forced(row)
            if branch.finish:
                return branch

        known = self.forced + (self._jumped(self.start.chain.moved(self.forced)) if jump else ())
        # The first node whose logits are missing is scored even if the prefix cache holds it.
        tokens, first = self.prompt + known, len(self.prompt) + len(branch.tokens) - 1
        sequence = self._open(
            self.model, () if whole_prompt and layers else tokens[:first], self.source
        )
        self._main, self.reused = sequence.group, sequence.length
        if self.source and not self.model.needs_encoding(self.tree):
            self.reused = len(self.source) + max(0, sequence.length - len(self.prompt))
        branch.sequence, nodes, chunks = sequence, list[Node](), list[Scores]()
        for start in range(first, len(tokens), _FORCED_AT_ONCE):
            end = min(start + _FORCED_AT_ONCE, len(tokens))
            nodes += sequence.extend(tokens[sequence.length : end]).unread
            scores = yield from self._read(sequence, end - start, layers)
            chunks.append(replace(scores, logits=scores.logits[-1:].copy()))
            with_logits = [states[start - end :] for states in scores.hidden]
            for index, row in enumerate(scores.logits[: len(known) - len(branch.tokens)]):
                yield write_forced(row, [states[index : index + 1] for states in with_logits])
                if branch.finish:
                    return branch
        if len(chunks) > 1:  # the branch gets the hidden states of all of them
            sequence.unread = nodes
            self._deliver(
                [sequence], Request(self.tree, nodes, layers=layers), Scores.joined(chunks)
            )
        return branch

    def forward(
        self, *branches: Branch | TokenSequence, layers: Iterable[int] = ()
    ) -> Rounds[list[Scores]]:
        """Have the models read what was appended, in one pass each. Finished branches are skipped.

        `layers` are indices into transformers' `hidden_states`: 0 is the embedding, and -1 follows
        the final norm. The results are on each branch; the return value has them for each context.
        """
        layers, groups = tuple(layers), dict[SequenceGroup, list[TokenSequence]]()
        for each in branches:
            if not isinstance(each, Branch | TokenSequence):
                raise DecodingError(f"forward takes branches, one an argument; got {quoted(each)}.")
            if isinstance(each, Branch) and each.finish:
                continue
            sequence = each.sequence if isinstance(each, Branch) else each
            sequence.prepare(layers)
            if sequence.unread and sequence not in groups.get(sequence.group, ()):
                groups.setdefault(sequence.group, []).append(sequence)
        requests = tuple(group.request(members, layers) for group, members in groups.items())
        answers: list[Scores] = (yield requests) if requests else []
        for members, request, scores in zip(groups.values(), requests, answers, strict=True):
            self._deliver(members, request, scores)
        return answers

    def jump(self, branch: Branch) -> Rounds[None]:
        """`forward`, in a pass that also reads the tokens which jump-forward writes next.

        Each of them is then appended with its own logits, as a step.
        """
        _require_branches(branch)
        if branch.finish or not (jumped := self._jumped(branch.path.chain)):
            yield from self.forward(branch)
            return
        sequence = branch.sequence
        sequence.drop_results()  # the pass must also bring the logits before the first of them
        sequence.extend(jumped)
        request = replace(sequence.group.request([sequence], ()), logits=len(jumped) + 1)
        scores: Scores = yield request
        self._deliver([sequence], request, scores)
        for row in scores.logits[:-1]:
            branch.given_logits = row
            _append_jumped(branch)
            yield self.step(branch)
            if branch.finish:
                return

    def read(
        self,
        prompt: str | Sequence[int],
        model: str | None = None,
        layers: Iterable[int] = (),
        logits_to_keep: int = 1,
        then: Sequence[int] = (),
    ) -> Rounds[TokenSequence]:
        """Start a second context, on the run's model or on one of the strategy's `helpers`.

        Text takes the place of the recipe's prompt, or of its last message from the user, and gets
        the same chat template. Token ids are read as they are, after the run's own `source`.
        The tokens in `then` follow, as the start of an output.
        """
        reader = self.model if model is None else self._helper(model)
        reader.check_layers(layers := tuple(layers))
        spec, source = reader.spec, self.source
        if isinstance(prompt, str):
            prompt = self._inputs.encode(spec, prompt)
            at_most(len(prompt), LIMITS.prompt_tokens, "prompt tokens", "strategy")
            at = self.start.chain.context
            if at.is_healing and spec.vocabulary.written(prompt[1:][-1:]) == at.lead:
                prompt = prompt[:-1]  # it ends as the prompt does, so it is healed too
            if spec.is_encoder_decoder:
                spec.require_source_fits(prompt, "strategy")
                source, prompt = token_ids(prompt, spec.width, "tokens"), spec.decoder_start
        tokens = token_ids(prompt, spec.width, "tokens")
        if not tokens or (spec.is_encoder_decoder and not source):
            raise DecodingError("A second context needs at least one token.")
        tokens += token_ids(then, spec.width, "then")
        rows = max(1, min(logits_to_keep, len(tokens)))
        sequence = self._open(
            reader, () if layers else tokens[:-rows], source if spec.is_encoder_decoder else ()
        )
        yield from self._read(sequence.extend(tokens[sequence.length :]), rows, layers)
        return sequence

    def step(self, branch: Branch, detail: Detail | None = None, provisional: bool = False) -> Move:
        """The move that makes `branch` the run's output. Yield it.

        It holds every token in which `branch` differs from the output so far. While a later step
        may take text back, set `provisional`, so that the text is not streamed yet.
        """
        _require_branches(branch)
        dropped, added = diverge(self._shown, branch.path.history)
        position = (added or dropped)[0].position if added or dropped else len(branch.tokens)
        choices = tuple(entry.choice for entry in added if entry.choice)
        if branch.cached.group is self._main and not branch.cached.released:
            self._main.tip = branch.cached.last_read
        step = Step(position=position, choices=choices, detail=detail)
        return Move(branch.path, step, provisional)

    def keep(self, *branches: Branch) -> None:
        """Release every other branch."""
        _require_branches(*branches)
        kept = {branch.cached for branch in branches}
        for sequence in [each for each in self._main.members if each not in kept]:
            sequence.release()
        self._main.free_unused()

    @validated
    def rng(self, position: NonNegativeInt, sample: NonNegativeInt = 0) -> np.random.Generator:
        """Random numbers that belong to the seed and to `position`, apart from the draw."""
        return generator(self.start.chain.context.seed, position, RngStream.STRATEGY, sample)

    def record(self, path: Path, outcome: Outcome, choice: Choice, logits: Row) -> Path:
        """`path` with one more choice. Its `logits` are stored if a step ever shows it."""
        if choice.token is None:
            after = path.dead_end(outcome.dead_end or "", choice)
        else:
            after = path.extend(outcome.after(choice.token), choice)
        if self._recorder and after.history:
            self._recorder.offer(after.history, logits)
        return after

    def note_replaced_logits(self) -> None:
        if not self._inputs.replaces_logits and _UNDECLARED not in self.warnings:
            self.warnings.append(_UNDECLARED)

    def show(self, path: Path) -> None:
        """The scheduler calls it when a move has made `path` the output."""
        if self._recorder:
            self._recorder.show(path.history, path.tokens)
            if path.finish:
                self._recorder.close(finished=True)
        self._shown = path.history

    def close(self) -> None:
        if self._recorder:
            self._recorder.close(finished=False)
        if self.drafting is not None:
            self.drafting.close()
        if self._main.tip is not None:
            self.prefix_cache.remember(self.tree, self._main.tip)

    def _helper(self, name: str) -> Model:
        if name == self.model.spec.name:
            return self.model
        if name not in self.helpers:
            raise DecodingError(f"List {quoted(name)} in the strategy's `helpers` to run it.")
        return self.helpers[name]

    def _jumped(self, chain: Chain) -> tuple[int, ...]:
        """The jumped tokens for one pass to read. An output's last token is never read."""
        room = self.start.rules.max_tokens - chain.context.position - 1
        ahead = islice(jumped_tokens(chain), max(0, min(room, _FORCED_AT_ONCE - 1)))
        return tuple(takewhile(lambda token: token < self.model.spec.width, ahead))

    def _stored_rows(self) -> list[Row]:
        """The caller's logits for the forced positions, as far as none is missing."""
        rows: list[Row] = []
        while self.logits is not None and len(rows) < len(self.forced):
            if (row := self.logits.get(len(rows))) is None:
                break
            if not isinstance(row, np.ndarray) or row.shape != (self.model.spec.width,):
                raise DecodingError(f"Row {len(rows)} does not hold this model's logits.", "logits")
            rows.append(row)
        return rows

    def _open(self, model: Model, tokens: Sequence[int], source: tuple[int, ...]) -> TokenSequence:
        """A sequence in a new tree, with as many of `tokens` as the prefix cache holds."""
        tree, nodes = self.prefix_cache.open(model, tokens, source)
        return TokenSequence(SequenceGroup(tree), nodes[-1] if nodes else None)

    def _read(self, sequence: TokenSequence, rows: int, layers: tuple[int, ...]) -> Rounds[Scores]:
        """Prefill the unread tokens, with logits for the last `rows`, and offer them for reuse."""
        group, request = sequence.group, Prefill(sequence.group.tree, sequence.unread, rows, layers)
        scores: Scores = yield request
        self._deliver([sequence], request, scores)
        group.pinned = group.tip = request.nodes[-1]
        self.prefix_cache.remember(group.tree, group.pinned)
        return scores

    def _deliver(self, sequences: list[TokenSequence], request: Request, scores: Scores) -> None:
        info = request.tree.model.info
        precision.require_numbers(info, scores.logits)
        warning = precision.rounding_warning(info, scores.logits)
        if warning and warning not in self.warnings:
            self.warnings.append(warning)
        self._rule_out(request, scores.logits)
        places = {node: index for index, node in enumerate(request.nodes)}
        for sequence in sequences:
            sequence.receive(request, scores, places)

    def _rule_out(self, request: Request, logits: Row) -> None:
        """Remove the tokens that the model never writes, and those that token healing forbids."""
        spec, at = request.tree.model.spec, self.start.chain.context
        if spec.banned:
            logits[:, spec.banned] = -np.inf
        if at.is_healing and request.tree is self.tree:
            with_logits = request.nodes[len(request.nodes) - len(logits) :]
            for node, row in zip(with_logits, logits, strict=True):
                if node.depth == len(self.prompt) - 1:
                    fitting = [t for t in spec.vocabulary.beginning_with(at.lead) if t < len(row)]
                    row[:] = keep(row, np.array(fitting))


def _append_jumped(branch: Branch) -> Detail | None:
    """The mask has left one token, but a sampler may have removed that too."""
    outcome = branch.outcome
    branch.append(None if outcome.dead_end else next(jumped_tokens(outcome.chain)))
    return None


def _require_branches(*branches: object) -> None:
    for each in branches:
        if not isinstance(each, Branch):
            raise DecodingError(f"Expected a branch; got {quoted(each)}.")
