"""Two ways to choose by contrast: with the text so far, and with a weaker model."""

import math
from collections.abc import Callable

import numpy as np

from engine.constraints.mask import Mask
from engine.drafters.base import Supplies
from engine.drafters.model import resized, same_tokens
from engine.errors import DecodingError
from engine.limits import Text
from engine.models.card import DEFAULT_MODEL, Card
from engine.models.tree import Prefill, Request, Scores
from engine.options import parameter
from engine.samplers.chain import Outcome
from engine.samplers.maths import Row, log_softmax, ranked
from engine.steps import Choice, Step, Terms
from engine.strategies.base import Strategy
from engine.strategies.path import Path
from engine.strategies.run import Move, Rounds, Run

_SHOWN = 8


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

    def rounds(self, run: Run) -> Rounds[None]:
        import torch
        from torch.nn.functional import normalize

        path, logits = yield from run.begin(self.pick, (-1,), afresh=True)
        seen = normalize(run.hidden[0].float())  # [context, hidden]
        while not path.finish:
            outcome, position = path.chain.apply(logits), len(path.tokens)
            if outcome.dead_end:
                path, choice = run.write(path, logits, outcome, None)
                yield Move(path, Step(position=position, choices=(choice,)))
                return
            tokens = ranked(outcome.logits, self.k).tolist()
            nodes = [run.tree.add(token, run.tip) for token in tokens]
            scores: Scores = yield Request(run.tree, nodes, layers=(-1,))
            states = normalize(scores.hidden[0].float())
            confidence, similarity = outcome.probs[tokens], (states @ seen.T).amax(1).cpu().numpy()
            merit = (1 - self.alpha) * confidence - self.alpha * similarity
            best = int(merit.argmax())
            run.tip = nodes[best]
            run.tree.keep(run.tip)
            path, choice = run.write(path, logits, outcome, tokens[best])
            terms = Terms(
                formula=f"{1 - self.alpha:.3g} × confidence − {self.alpha:g} × similarity",
                tokens=tokens,
                values={
                    "confidence": confidence.tolist(),
                    "similarity": similarity.tolist(),
                    "score": merit.tolist(),
                },
            )
            yield Move(
                path, Step(position=position, choices=(choice.model_copy(update={"terms": terms}),))
            )
            seen, logits = torch.cat([seen, states[best : best + 1]]), scores.logits[best]


class ContrastiveDecoding(Strategy):
    """Favours what the model knows and a weaker one does not.

    (1 + β) ln p − β ln p_amateur, for tokens with p ≥ α max p (Li et al., 2022; O'Brien and Lewis,
    2023). The chain and the draw follow.
    """

    title, replaces_logits = "Contrastive decoding", True
    needs = "the whole vocabulary"
    type: str = "contrastive_decoding"
    amateur: Text = parameter(DEFAULT_MODEL, "A smaller model with the same tokens.", min_length=1)
    alpha: float = parameter(
        0.1, "A token needs this share of the best one's probability.", (0, 1, 0.01), ge=0, le=1
    )
    beta: float = parameter(
        0.5, "How much the amateur counts against a token.", (0, 2, 0.05), ge=0, le=100
    )

    @property
    def helpers(self) -> tuple[str, ...]:
        return (self.amateur,)

    def check(self, target: Card, supplies: Supplies) -> None:
        try:
            same_tokens(target, supplies.shelf.card(self.amateur))
        except DecodingError as error:
            raise DecodingError(str(error), "strategy.amateur") from None

    def equip(self, run: Run, supplies: Supplies) -> None:
        run.helper = supplies.shelf.model(self.amateur)
        card, needed = run.helper.card, len(run.prompt) + run.start.room
        if needed > (card.context or needed) or max(run.prompt + run.forced) >= card.width:
            raise DecodingError(
                f"The prompt and the output do not fit {card.name}.", "strategy.amateur"
            )

    def rounds(self, run: Run) -> Rounds[None]:
        assert run.helper is not None
        tree, nodes = run.prefixes.open(run.helper, run.prompt[:-1])
        nodes += (
            new := tree.extend(
                (run.prompt + run.forced)[len(nodes) :], nodes[-1] if nodes else None
            )
        )
        scores: Scores = yield Prefill(tree, new, len(run.forced) + 1)
        run.prefixes.remember(tree, nodes[-1])
        amateur = dict(enumerate(scores.logits))

        def choose(path: Path, logits: Row, forced: int | None) -> tuple[Path, Choice]:
            contrast, terms = self._contrast(path, logits, amateur.pop(len(path.tokens)))
            after, choice = run.choose(path, contrast, self.pick, forced)
            return after, choice.instead_of("Contrast", logits, terms=terms(choice.token))

        path, logits = yield from run.begin(self.pick, afresh=True, choose=choose)
        while not path.finish:
            position = len(path.tokens)
            path, choice = choose(path, logits, None)
            yield Move(path, Step(position=position, choices=(choice,)))
            if not path.finish:
                logits = yield from run.score_next(path.tokens[-1])
                nodes.append(tree.add(path.tokens[-1], nodes[-1]))
                scores = yield Request(tree, nodes[-1:])
                amateur[len(path.tokens)] = scores.logits[0]

    def _contrast(
        self, path: Path, logits: Row, weaker: Row
    ) -> tuple[Row, Callable[[int | None], Terms]]:
        expert, amateur = (
            log_softmax(row.astype(np.float64)) for row in (logits, resized(weaker, len(logits)))
        )
        # Under a constraint the best legal token sets the bar, or nothing legal might reach it.
        first = path.chain.stages[0] if path.chain.masked else None
        legal = first.apply(expert, path.chain.context) if isinstance(first, Mask) else expert
        floor = legal.max() + math.log(self.alpha) if self.alpha else -np.inf
        plausible = (expert >= floor) & np.isfinite(expert + amateur)
        contrast = np.full(len(expert), -np.inf)
        contrast[plausible] = (1 + self.beta) * expert[plausible] - self.beta * amateur[plausible]

        def terms(token: int | None) -> Terms:
            tokens = list(
                dict.fromkeys(
                    [*ranked(expert, _SHOWN).tolist(), *([] if token is None else [token])]
                )
            )
            return Terms(
                formula=(
                    f"{1 + self.beta:g} × ln expert − {self.beta:g} × ln amateur, where the "
                    f"expert gives at least {self.alpha:g} × its best"
                ),
                tokens=tokens,
                values={
                    "expert": np.exp(expert[tokens]).tolist(),
                    "amateur": np.exp(amateur[tokens]).tolist(),
                    "score": [float(contrast[t]) if plausible[t] else None for t in tokens],
                },
            )

        return contrast.astype(np.float32), terms
