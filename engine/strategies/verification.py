"""Walking a draft tree with an acceptance rule, and recording what became of each guess."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from engine.extend import ROOT, Draft, Outcome, Path, Row
from engine.records import DraftNode, Round
from engine.samplers.maths import log_total, weights
from engine.strategies.acceptance import Rule, Verdict

Status = Literal["accepted", "rejected", "unreached"]


@dataclass(frozen=True)
class Verified:
    """One token that a round writes, after the guess `parent` or after the root."""

    parent: int
    outcome: Outcome  # the target's distribution there
    token: int | None
    guess: int | None = None  # the accepted guess; None for the target's own token

    @property
    def logprob(self) -> float:
        p = 0.0 if self.token is None else self.outcome.prob(self.token)
        return math.log(p) if p else -math.inf


@dataclass(frozen=True)
class _Tested:
    """The guesses under one node, and the rule's verdict on them."""

    children: list[int]
    outcome: Outcome
    verdict: Verdict


class Verification:
    """Row 0 of `target_logits` follows the root, and row i + 1 follows guess i."""

    def __init__(self, rule: Rule, draft: Draft, target_logits: Row) -> None:
        self._rule, self._draft, self._logits = rule, draft, target_logits
        self._tested: dict[int, _Tested] = {}

    def accepted_path(self, path: Path, node: int = ROOT) -> list[Verified]:
        """The tokens to write after `node`. The chain runs on each node's own path."""
        guesses = self._draft.guesses
        children = [index for index, guess in enumerate(guesses) if guess.parent == node]
        outcome = path.chain.apply(self._logits[node + 1])
        verdict = self._rule(outcome, [guesses[child] for child in children])
        self._tested[node] = _Tested(children, outcome, verdict)
        if not verdict.passed:
            return [Verified(node, outcome, verdict.instead)]

        continuations = []  # only the typical rule can pass several guesses
        for child in (children[index] for index in verdict.passed):
            token = guesses[child].token
            longer = path.extend(outcome.after(token))
            rest = [] if longer.finish else self.accepted_path(longer, child)
            continuations.append([Verified(node, outcome, token, child), *rest])
        return continuations[0] if len(continuations) == 1 else max(continuations, key=_merit)

    def record(self, root: int, verified: Sequence[Verified]) -> Round:
        guesses, nodes = self._draft.guesses, []
        log_totals = {parent: self._log_total(parent) for parent in {g.parent for g in guesses}}
        for index, guess in enumerate(guesses):
            tested, logit = (
                self._tested.get(guess.parent),
                self._logits[guess.parent + 1][guess.token],
            )
            status, reason = self._fate(index, verified)
            nodes.append(
                DraftNode(
                    token=guess.token,
                    parent=guess.parent,
                    source=guess.source,
                    q=guess.q,
                    p=tested.outcome.prob(guess.token) if tested else None,
                    model_p=math.exp(logit - log_totals[guess.parent]),
                    status=status,
                    reason=reason,
                )
            )
        return Round(
            root=root, nodes=nodes, shortlists=self._draft.shortlists, remark=self._draft.remark
        )

    def _fate(self, index: int, verified: Sequence[Verified]) -> tuple[Status, str]:
        parent = self._draft.guesses[index].parent
        if (tested := self._tested.get(parent)) is None:
            if parent == verified[-1].guess:
                return "unreached", "the run ended with its parent"
            return "unreached", "its parent was not accepted"

        place, vocabulary = tested.children.index(index), tested.outcome.chain.context.vocabulary
        reason = tested.verdict.reasons.get(place, "")
        written = next((each for each in verified if each.parent == parent), None)
        if written and written.token is not None and vocabulary:
            reason = reason.replace("{instead}", vocabulary.piece(written.token).label)
        if written and written.guess == index:
            return "accepted", reason
        if place in tested.verdict.passed:
            return "rejected", f"{reason}, but a longer or likelier path won"
        if reason or tested.outcome.dead_end:
            return "rejected", reason or "no token is allowed here"
        return "unreached", "a guess before it had been accepted"

    def _log_total(self, node: int) -> float:
        if tested := self._tested.get(node):  # the chain has made its exponentials already
            return weights(tested.outcome.columns[0]).log_total
        return log_total(self._logits[node + 1])


def _merit(path: list[Verified]) -> tuple[int, float]:
    """The longest accepted path wins, and among those the likeliest."""
    accepted = [each for each in path if each.guess is not None]
    return len(accepted), sum(each.logprob for each in accepted)
