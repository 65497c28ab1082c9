"""Walking the tree of every token sequence that a mask allows, the likeliest first.

It is a strategy so that it runs wherever a recipe does, in shared passes. It writes no text, and
`masking_bias` reads its details.
"""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from engine.extend import Array, Detail, Frozen, Rounds, Run, Strategy, TokenSequence
from engine.limits import LIMITS
from engine.samplers.maths import log_total

_NODES_IN_A_PASS = 32
_WAITING_FOR_EACH_NODE = 20  # it bounds the frontier, which a wide language would fill at once
_WORTH_A_PLACE = 0.01  # of the first node's priority; a less important one waits for a later pass
_TOLERANCE = 1e-4  # it stops once less than this share of either distribution is unexplored


class TextMass(Frozen):
    """A text with an end token after it, summed over the tokenisations that were reached."""

    text: str
    log_model: float  # ln of its probability with no mask
    masking: float  # its probability under plain masking


class Enumerated(Detail):
    """How far the walk has come. Only the last step has the `texts`."""

    type: str = "enumerated"
    nodes: int  # token sequences that the model has read
    # The unexplored sequences hold at most this share of p(text | valid), and exactly that share
    # of plain masking's probability.
    unexplored: float
    unexplored_masking: float
    texts: tuple[TextMass, ...] = ()


@dataclass(frozen=True, eq=False)
class _Prefix:
    tokens: tuple[int, ...]
    before: TokenSequence  # it holds all but the last token
    log_model: float
    log_masking: float


class Enumerate(Strategy):
    """Adds up the probability of each valid text. It runs no sampler, and heeds no stop string."""

    title = "Enumeration"
    needs = "the whole vocabulary"
    offered = writes = replayable = resumable = False
    step_detail = Enumerated
    type: str = "enumerate"

    def rounds(self, run: Run) -> Rounds[None]:
        root = yield from run.prefill(self.pick)
        if root.finish:
            return
        chain, rules = root.path.chain, root.path.rules
        if not chain.masked:
            root.end("dead_end", "There is no constraint, so there is nothing to enumerate.")
            yield run.step(root, Enumerated(nodes=0, unexplored=1, unexplored_masking=1))
            return
        found: dict[bytes, Array] = {}  # ln of its probability with no mask, and under masking
        frontier: list[_Prefix] = []
        read, nodes = {_Prefix((), root.sequence, 0.0, 0.0): root.sequence}, 1
        most_waiting = _WAITING_FOR_EACH_NODE * LIMITS.enumerated_nodes
        while True:
            for prefix, sequence in read.items():
                if len(frontier) > most_waiting:
                    frontier.append(prefix)  # it stays unexplored
                    continue
                logits = sequence.logits.astype(np.float64)
                masked = chain.moved(prefix.tokens).apply_mask(logits)
                if not len(allowed := np.flatnonzero(masked > -np.inf)):
                    continue
                total, legal = log_total(logits), log_total(masked[allowed])
                before = sequence.without_results()
                output = root.tokens + prefix.tokens
                written = rules.vocabulary.written(output, chain.context.lead)
                lead = b"" if output else chain.context.lead
                for token in allowed.tolist():
                    log_model = prefix.log_model + logits[token] - total
                    log_masking = prefix.log_masking + logits[token] - legal
                    cut = rules.cut(longer := written + rules.vocabulary.written([token], lead))
                    if token in rules.end_tokens or cut:
                        text = longer[: cut[0]] if cut else written
                        found[text] = np.logaddexp(
                            found.get(text, -np.inf), (log_model, log_masking)
                        )
                    elif len(prefix.tokens) + 1 < root.path.room:
                        tokens = (*prefix.tokens, token)
                        frontier.append(_Prefix(tokens, before, log_model, log_masking))

            # The valid texts that begin with a prefix have at most that prefix's probability.
            log_valid = _log_sum([logs[0] for logs in found.values()])
            log_open = _log_sum([prefix.log_model for prefix in frontier])
            log_most = _log_sum([log_valid, log_open])
            progress = Enumerated(
                nodes=nodes,
                unexplored=math.exp(log_open - log_most) if frontier else 0.0,
                unexplored_masking=math.fsum(math.exp(each.log_masking) for each in frontier),
            )
            is_settled = max(progress.unexplored, progress.unexplored_masking) < _TOLERANCE
            room = min(_NODES_IN_A_PASS, LIMITS.enumerated_nodes - nodes)
            if is_settled or not room or len(frontier) > most_waiting:
                break
            yield run.step(root, progress, provisional=True)

            read = {
                prefix: prefix.before.fork().extend(prefix.tokens[-1:])
                for prefix in _most_important(frontier, log_most, room)
            }
            frontier, nodes = [each for each in frontier if each not in read], nodes + len(read)
            yield from run.forward(*read.values())

        texts = tuple(
            TextMass(
                text=text.decode(errors="replace"), log_model=logs[0], masking=math.exp(logs[1])
            )
            for text, logs in found.items()
        )
        root.end("length", "Enumeration only measures, and writes no text.")
        yield run.step(root, progress.model_copy(update={"texts": texts}))

    @property
    def parallel_texts(self) -> int:
        return _NODES_IN_A_PASS


def _log_sum(logs: list[float]) -> float:
    return float(np.logaddexp.reduce(logs, initial=-np.inf))


def _most_important(frontier: list[_Prefix], log_most: float, count: int) -> list[_Prefix]:
    """Those that leave most unexplored, in either distribution."""

    def priority(prefix: _Prefix) -> float:
        return math.exp(max(prefix.log_model - log_most, prefix.log_masking))

    best = heapq.nlargest(count, frontier, key=priority)
    return [each for each in best if priority(each) >= _WORTH_A_PLACE * priority(best[0])]
