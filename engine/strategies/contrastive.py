"""Two ways to choose by contrast: with the text so far, and with a weaker model."""

from typing import Any

import numpy as np

from engine.errors import in_field
from engine.extend import (
    Branch,
    Choice,
    DecodingError,
    Detail,
    ModelName,
    ModelSpec,
    Outcome,
    Resources,
    Rounds,
    Row,
    Run,
    Strategy,
    Terms,
    TokenLabel,
    log_softmax,
    parameter,
    percent,
    ranked,
    resized,
)
from engine.models import DEFAULT_MODEL
from engine.strategies.replacing import (
    append_from,
    contrast_terms,
    drawn_from_contrast,
    in_step_with,
    plausible,
)


class ContrastiveSearch(Strategy):
    """Of the k likeliest tokens, takes the one least like the text so far.

    The best (1 − α) p(v) − α max cos(h_v, h_j) over the context's hidden states (Su et al., 2022).
    """

    title, draws, replayable = "Contrastive search", False, False
    needs = "hidden states"
    type: str = "contrastive_search"
    k: int = parameter(4, "How many tokens are tried.", (1, 16, 1), ge=1, le=64)
    alpha: float = parameter(
        0.6, "The weight of similarity; 0 is greedy.", (0, 1, 0.01), ge=0, le=1
    )

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        if choice.terms is None:
            return super().reason(choice, detail, label)
        taken = choice.terms.of(choice.token)
        best = f"It had the best score of the {len(choice.terms.tokens)} tokens tried."
        if choice.likelier is None or not (rival := choice.terms.of(choice.likelier[0])):
            return f"{best} It was also the likeliest, with {percent(choice.prob)}."
        token, prob = choice.likelier
        return (
            f"{best} {label(token)} was likelier ({percent(prob)} against "
            f"{percent(choice.prob)}), but more like the text so far (similarity "
            f"{rival['similarity']:.2f} against {taken['similarity']:.2f})."
        )

    def generation_config(self) -> tuple[dict[str, Any], list[str]]:
        caveat = "Contrastive search needs code from the hub in transformers 5."
        return {"top_k": self.k, "penalty_alpha": self.alpha}, [caveat]

    def rounds(self, run: Run) -> Rounds[None]:
        import torch
        from torch.nn.functional import normalize

        branch = yield from run.prefill(self.pick, layers=[-1], whole_prompt=True)
        if branch.finish:
            return
        context = normalize(branch.hidden_states(-1).float())  # [tokens so far, hidden]
        while not branch.finish:
            outcome = branch.outcome
            if outcome.dead_end:
                branch.append(None)
                yield run.step(branch)
                return
            tokens = ranked(outcome.logits, self.k).tolist()
            lookaheads = [branch.sequence.fork().extend([token]) for token in tokens]
            (scores,) = yield from run.forward(*lookaheads, layers=[-1])
            states = normalize(scores.hidden[0].float())  # [k, hidden]
            confidence = outcome.probs[tokens]
            similarity = (states @ context.T).amax(1).cpu().numpy()
            score = (1 - self.alpha) * confidence - self.alpha * similarity
            best = int(score.argmax())

            values = {"confidence": confidence, "similarity": similarity, "score": score}
            terms = Terms(
                formula=f"{1 - self.alpha:.3g} × confidence − {self.alpha:g} × similarity",
                tokens=tokens,
                values={name: column.tolist() for name, column in values.items()},
            )
            branch.append(tokens[best], terms=terms)
            branch.sequence = lookaheads[best]
            run.keep(branch)
            context = torch.cat([context, states[best : best + 1]])
            yield run.step(branch)


class ContrastiveDecoding(Strategy):
    """Favours what the model knows and a weaker one does not.

    (1 + β) ln p − β ln p_amateur, for tokens with p ≥ α max p (Li et al., 2022; O'Brien and Lewis,
    2023). The chain and the draw follow.
    """

    title, replaces_logits = "Contrastive decoding", True
    needs = "the whole vocabulary"
    type: str = "contrastive_decoding"
    amateur: ModelName = parameter(
        DEFAULT_MODEL, "A smaller model with the same tokens.", min_length=1
    )
    alpha: float = parameter(
        0.1, "A token needs this share of the best one's probability.", (0, 1, 0.01), ge=0, le=1
    )
    beta: float = parameter(
        0.5, "How much the amateur counts against a token.", (0, 2, 0.05), ge=0, le=100
    )

    @property
    def helpers(self) -> tuple[str, ...]:
        return (self.amateur,)

    def check(self, target: ModelSpec, resources: Resources) -> None:
        with in_field("strategy.amateur"):
            target.require_same_tokens(resources.registry.spec(self.amateur))

    def equip(self, run: Run, resources: Resources) -> None:
        spec, needed = resources.registry.spec(self.amateur), len(run.prompt) + run.start.room
        if (
            needed > (spec.context or needed)
            or max(run.source + run.prompt + run.forced) >= spec.width
        ):
            raise DecodingError(
                f"The prompt and the output do not fit {spec.name}.", "strategy.amateur"
            )

    def rounds(self, run: Run) -> Rounds[None]:
        amateur = yield from run.read(
            run.prompt + run.forced, self.amateur, logits_to_keep=len(run.forced) + 1
        )
        yield from in_step_with(run, amateur, self.pick, self._append)

    def _append(self, branch: Branch, amateur_logits: Row) -> None:
        expert = log_softmax(branch.logits.astype(np.float64))
        amateur = log_softmax(resized(amateur_logits, len(expert)).astype(np.float64))
        kept = plausible(branch, expert, self.alpha) & np.isfinite(amateur)
        contrast = np.full(len(expert), -np.inf)
        contrast[kept] = (1 + self.beta) * expert[kept] - self.beta * amateur[kept]

        formula = (
            f"{1 + self.beta:g} × ln expert − {self.beta:g} × ln amateur, where the "
            f"expert gives at least {self.alpha:g} × its best"
        )
        terms = contrast_terms(formula, contrast, expert=expert, amateur=amateur)
        append_from(branch, contrast, "Contrast", self.pick, terms)

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        return drawn_from_contrast(choice, expert="from the model", amateur="from the amateur")
