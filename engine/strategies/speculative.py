"""Speculative decoding: draft a tree, verify all of it in one pass, keep the path that holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny, field_validator

from engine.drafters.base import ROOT, Draft, Drafter, Drafting, Guess, Order, Supplies
from engine.drafters.medusa import Medusa
from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.card import Card
from engine.models.tree import Request, Scores
from engine.options import parameter
from engine.samplers.chain import Outcome
from engine.samplers.luck import Luck
from engine.samplers.maths import Row, log_total, weights
from engine.steps import DraftNode, Round, Step
from engine.strategies import acceptance
from engine.strategies.acceptance import RULES, Rule, RuleName, Verdict
from engine.strategies.base import Strategy
from engine.strategies.path import Path
from engine.strategies.run import Move, Rounds, Run
from engine.strategies.sample import Greedy, Sample


class Speculative(Strategy):
    """Several tokens a pass. With `greedy` the target takes its best token after the chain."""

    title = "Speculation"
    needs = "hidden states, or a whole tree scored in one pass"
    type: str = "speculative"
    drafter: Annotated[SerializeAsAny[Drafter], BeforeValidator(Drafter.parse)] = Medusa()
    nodes: int = parameter(7, "The most guesses in a round.", (1, 64, 1), ge=1)
    accept: RuleName = "exact"
    greedy: bool = False

    @field_validator("nodes")
    @classmethod
    def _few_enough(cls, nodes: int) -> int:
        at_most(nodes, LIMITS.draft_nodes, "draft nodes")
        return nodes

    def pick(self, outcome: Outcome) -> int | None:
        return self.rule(outcome, ()).instead

    @property
    def resumable(self) -> bool:
        """Under the other rules the text depends on the drafts, and so on the drafter's state."""
        return self.greedy or self.accept == "exact"

    @property
    def rule(self) -> Rule:
        return acceptance.greedy if self.greedy else RULES[self.accept]

    @property
    def label(self) -> str:
        return (
            f"{self.drafter.type}, {self.nodes} nodes, {'greedy' if self.greedy else self.accept}"
        )

    @property
    def helpers(self) -> tuple[str, ...]:
        return self.drafter.helpers

    @property
    def plain(self) -> Strategy:
        """The same decoding with no drafts."""
        return Greedy() if self.greedy else Sample()

    def check(self, target: Card, supplies: Supplies) -> None:
        try:
            self.drafter.check(target, supplies)
        except DecodingError as error:
            raise DecodingError(str(error), f"strategy.drafter.{error.field}".rstrip(".")) from None

    def equip(self, run: Run, supplies: Supplies) -> None:
        run.drafting = self.drafter.start(run.model, supplies)
        run.drafting.prepare(self.nodes, timeless=not self.resumable)

    def rounds(self, run: Run) -> Rounds[None]:
        drafting = run.drafting
        assert drafting is not None
        path, logits = yield from run.begin(self.pick, drafting.layers, drafting.reads_prompt)
        if path.finish:
            return
        # The prompt's pass gives the first token, which is the root of the first round.
        position = len(path.tokens)
        path, choice = run.choose(path, logits, self.pick)
        yield Move(path, Step(position=position, choices=(choice,)))
        drafting.learn(run.hidden)

        while not path.finish:
            draft = yield from self._draft(drafting, path)
            nodes = [run.tree.add(path.tokens[-1], run.tip)]
            for guess in draft.guesses:
                nodes.append(run.tree.add(guess.token, nodes[guess.parent + 1]))
            scores: Scores = yield Request(run.tree, nodes, layers=drafting.layers)

            verification = Verification(self.rule, draft.guesses, scores.logits)
            turns = verification.walk(ROOT, path)
            kept = [0, *(turn.accepted + 1 for turn in turns if turn.accepted is not None)]
            run.tip = nodes[kept[-1]]
            run.tree.keep(run.tip)
            drafting.learn([layer[kept] for layer in scores.hidden])
            drafting.watch(scores.logits, [row - 1 for row in kept[1:]])

            position, choices = len(path.tokens), []
            for turn in turns:
                logits = scores.logits[turn.node + 1]
                path, choice = run.write(path, logits, turn.outcome, turn.token)
                choices.append(choice)
            record = verification.record(nodes[0].token, draft, turns)
            yield Move(path, Step(position=position, choices=tuple(choices), round=record))

    def _draft(self, drafting: Drafting, path: Path) -> Rounds[Draft]:
        # The round ends with a token of the model's own, which needs room too.
        if path.room == 1:
            return Draft(remark="There is room for only one more token, so nothing is drafted.")
        # Sharing the target's noise makes a draft match more often, but would bias a ratio test.
        luck = None if self.greedy else Luck.DRAW if self.accept == "exact" else Luck.DRAFT
        proposed = drafting.propose(Order(path.chain, self.nodes, path.room - 1, luck))
        return proposed if isinstance(proposed, Draft) else (yield from proposed)


@dataclass(frozen=True)
class Turn:
    """One token written at `node`: an accepted guess, or else the model's own."""

    node: int
    outcome: Outcome
    token: int | None
    accepted: int | None = None

    @property
    def logprob(self) -> float:
        p = 0.0 if self.token is None else self.outcome.probs[self.token]
        return math.log(p) if p else -math.inf


@dataclass
class Verification:
    """One round's guesses against the target's logits. Row 0 is the root's."""

    rule: Rule
    guesses: Sequence[Guess]
    logits: Sequence[Row] | Row
    judged: dict[int, tuple[list[int], Outcome, Verdict]] = field(default_factory=dict)

    def walk(self, node: int, path: Path) -> list[Turn]:
        """The longest run that passes from `node` on. Each node is judged on its own path."""
        children = [index for index, guess in enumerate(self.guesses) if guess.parent == node]
        outcome = path.chain.apply(self.logits[node + 1])
        verdict = self.rule(outcome, [self.guesses[child] for child in children])
        self.judged[node] = (children, outcome, verdict)
        runs = []
        for child in (children[index] for index in verdict.passed):
            token = self.guesses[child].token
            onward = path.extend(outcome.after(token))
            rest = [] if onward.finish else self.walk(child, onward)
            runs.append([Turn(node, outcome, token, child), *rest])
        if len(runs) > 1:
            return max(runs, key=_merit)
        return runs[0] if runs else [Turn(node, outcome, verdict.instead)]

    def _log_total(self, node: int) -> float:
        if node not in self.judged:
            return log_total(self.logits[node + 1])
        own = weights(self.judged[node][1].columns[0])
        return own.top + math.log(own.total)

    def record(self, root: int, draft: Draft, turns: Sequence[Turn]) -> Round:
        written = {turn.node: turn for turn in turns}
        nodes = []
        parents = {guess.parent for guess in self.guesses}
        totals = {parent: self._log_total(parent) for parent in parents}
        for index, guess in enumerate(self.guesses):
            status, p, reason = "unreached", None, "its parent was not accepted"
            if guess.parent in self.judged:
                children, outcome, verdict = self.judged[guess.parent]
                place, turn = children.index(index), written.get(guess.parent)
                p, reason = float(outcome.probs[guess.token]), verdict.reasons.get(place, "")
                if turn and turn.accepted == index:
                    status = "accepted"
                elif place in verdict.passed:
                    status, reason = "rejected", f"{reason}, but a longer or likelier path won"
                elif reason or outcome.dead_end:
                    status, reason = "rejected", reason or "no token is allowed here"
                else:
                    reason = "a guess before it had been accepted"
                if turn and turn.token is not None and (words := outcome.chain.context.vocabulary):
                    reason = reason.replace("{instead}", words.piece(turn.token).label)
            elif guess.parent == turns[-1].accepted:
                reason = "the run ended with its parent"
            fields = {"token": guess.token, "parent": guess.parent, "source": guess.source}
            fields["model_p"] = math.exp(
                self.logits[guess.parent + 1][guess.token] - totals[guess.parent]
            )
            nodes.append(
                DraftNode.model_validate(
                    {**fields, "q": guess.q, "p": p, "status": status, "reason": reason}
                )
            )
        return Round(
            root=root, nodes=tuple(nodes), shortlists=tuple(draft.shortlists), remark=draft.remark
        )


def _merit(turns: list[Turn]) -> tuple[int, float]:
    """The longest accepted path wins, and among those the likeliest."""
    accepted = [turn for turn in turns if turn.accepted is not None]
    return len(accepted), sum(turn.logprob for turn in accepted)
