"""Speculative decoding (Leviathan et al., 2023; Chen et al., 2023), over a tree of guesses.

A round drafts a tree under the last token, scores all of it in one pass of the target, and writes
the path that the acceptance rule lets through, followed by one token of the target's own.
"""

from typing import Annotated, Self

from pydantic import BeforeValidator, SerializeAsAny, field_validator

from engine.drafters import Medusa
from engine.extend import (
    Branch,
    Choice,
    DecodingError,
    Detail,
    Draft,
    Drafter,
    Drafting,
    DraftRequest,
    ModelSpec,
    Outcome,
    Resources,
    Rounds,
    Run,
    Strategy,
    TokenLabel,
    parameter,
    percent,
)
from engine.limits import LIMITS, at_most
from engine.records import Round
from engine.samplers.rng import RngStream
from engine.strategies import acceptance
from engine.strategies.acceptance import RULES, Rule, RuleName
from engine.strategies.sample import Greedy, Sample
from engine.strategies.verification import Verification


class Speculative(Strategy):
    """Several tokens a pass. With `greedy` the target takes its best token after the chain."""

    title = "Speculation"
    needs = "hidden states, or a whole tree scored in one pass"
    step_detail = Round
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

    def rounds(self, run: Run) -> Rounds[None]:
        drafting = run.drafting
        assert drafting is not None
        branch = yield from run.prefill(self.pick, drafting.layers, drafting.reads_prompt)
        if branch.finish:
            return
        drafting.learn([branch.hidden_states(layer) for layer in drafting.layers])
        # The prompt's pass gives the first token, which is the root of the first round.
        branch.append(self.pick(branch.outcome))
        yield run.step(branch)

        while not branch.finish:
            draft = yield from self._draft(drafting, branch)

            # Score the root and every guess in one pass. Guess i is node i + 1.
            root, nodes = branch.tokens[-1], [branch.sequence]
            for guess in draft.guesses:
                nodes.append(nodes[guess.parent + 1].fork().extend([guess.token]))
            (target,) = yield from run.forward(*nodes, layers=drafting.layers)

            # Write the accepted guesses, and then the target's own token.
            verification = Verification(self.rule, draft, target.logits)
            verified = verification.accepted_path(branch.path)
            for each in verified:
                branch.append(each.token, outcome=each.outcome)
                if each.guess is not None:
                    branch.sequence = nodes[each.guess + 1]

            accepted = [each.guess for each in verified if each.guess is not None]
            deepest = nodes[accepted[-1] + 1 if accepted else 0]
            drafting.learn([deepest.hidden_states(layer) for layer in drafting.layers])
            drafting.watch(target.logits, accepted)
            run.keep(branch)
            yield run.step(branch, verification.record(root, verified))

    def _draft(self, drafting: Drafting, branch: Branch) -> Rounds[Draft]:
        depth = branch.path.room - 1  # the target's own token needs room too
        if not depth:
            return Draft(remark="There is room for only one more token, so nothing is drafted.")
        proposed = drafting.propose(
            DraftRequest(branch.path.chain, self.nodes, depth, self._draft_stream)
        )
        return proposed if isinstance(proposed, Draft) else (yield from proposed)

    @property
    def _draft_stream(self) -> RngStream | None:
        """With the target's noise a draft matches more often, but a ratio test would be biased."""
        if self.greedy:
            return None
        return RngStream.DRAW if self.accept == "exact" else RngStream.DRAFT

    def pick(self, outcome: Outcome) -> int | None:
        return self.rule(outcome, ()).instead

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        if self.resumable:
            return f"{self.plain.reason(choice, None, label)} Drafting changed only the speed."
        return (
            f"The {self.accept} rule wrote it, from the drafter's guesses or in their place. "
            f"It had {percent(choice.prob)} after the samplers."
        )

    @property
    def resumable(self) -> bool:  # type: ignore[override]
        """Under the other rules the text depends on the drafts, and so on the drafter's state."""
        return self.greedy or self.accept == "exact"

    @property
    def takes_best(self) -> bool:
        return self.greedy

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

    def check(self, target: ModelSpec, resources: Resources) -> None:
        try:
            self.drafter.check(target, resources)
        except DecodingError as error:
            raise DecodingError(str(error), f"strategy.drafter.{error.field}".rstrip(".")) from None

    def equip(self, run: Run, resources: Resources) -> None:
        run.drafting = self.drafter.start(run.model, resources)
        run.drafting.prepare(self.nodes, not self.resumable)

    def as_equipped(self, run: Run) -> Self:
        assert run.drafting is not None
        drafter = self.drafter.as_started(run.drafting)
        return self if drafter is self.drafter else self.model_copy(update={"drafter": drafter})
