"""Classifier-free guidance (Sanchez et al., 2023) and context-aware decoding (Shi et al., 2023).

The model reads the output twice: after the prompt, and after a negative prompt. What the prompt
makes likelier than the negative prompt does is then made likelier still.
"""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from engine.extend import (
    Branch,
    Choice,
    Detail,
    Rounds,
    Row,
    Run,
    Strategy,
    Terms,
    Text,
    TokenLabel,
    log_total,
    parameter,
)
from engine.strategies.replacing import (
    append_from,
    drawn_from_contrast,
    in_step_with,
    listed,
    shown_tokens,
)

_LABEL_LENGTH = 60


class Guidance(Strategy):
    """Steers towards the prompt and away from a negative prompt.

    With c and u the log-probabilities after each, the logits are u + scale × (c − u). The chain
    and the draw follow.
    """

    title, replaces_logits = "Guidance", True
    needs = "the whole vocabulary"
    type: str = "guidance"
    negative: Text = parameter(
        "", "What to steer away from, or the prompt without its document. Empty is no prompt."
    )
    scale: float = parameter(
        1.5,
        "1 is the prompt alone, and 0 the negative prompt alone.",
        (0, 5, 0.05),
        ge=-100,
        le=100,
    )

    def rounds(self, run: Run) -> Rounds[None]:
        # With no negative prompt, transformers leaves a causal model the prompt's last token.
        negative = self.negative if self.negative.strip() or run.source else run.prompt[-1:]
        other = yield from run.read(negative, logits_to_keep=len(run.forced) + 1, then=run.forced)
        yield from in_step_with(run, other, self.pick, self._append)

    def _append(self, branch: Branch, negative_logits: Row) -> None:
        # Both are over the same tokens, also where token healing has ruled some out.
        negative_logits = np.where(branch.logits > -np.inf, negative_logits, branch.logits)
        conditional, negative = (row - log_total(row) for row in (branch.logits, negative_logits))
        guided = self.mixed([conditional, negative])
        terms = partial(self._terms, conditional, negative, guided)
        append_from(branch, guided, "Guided", self.pick, terms)

    def mixed(self, rows: Sequence[Row]) -> Row:
        conditional, negative = rows
        with np.errstate(invalid="ignore"):  # −∞ − (−∞), for a token that is ruled out
            guided = self.scale * conditional + (1 - self.scale) * negative
        guided[conditional + negative == -np.inf] = -np.inf
        return guided

    @property
    def ingredients(self) -> tuple[Strategy, ...]:
        return tuple(self.model_copy(update={"scale": scale}) for scale in (1.0, 0.0))

    def terms(self, rows: Sequence[Row], written: int | None) -> Terms:
        conditional, negative = rows
        return self._terms(conditional, negative, self.mixed(rows), written)

    def _terms(self, conditional: Row, negative: Row, guided: Row, written: int | None) -> Terms:
        shown = [*shown_tokens(conditional, written, 5), *shown_tokens(guided, None, 4)]
        shown = sorted({*shown}, key=lambda token: (-conditional[token], token))
        return Terms(
            formula=f"ln negative + {self.scale:g} × (ln prompt − ln negative)",
            tokens=shown,
            values={
                "prompt": np.exp(conditional[shown]).tolist(),
                "negative": np.exp(negative[shown]).tolist(),
                "guided": np.exp(guided[shown] - log_total(guided)).tolist(),
                "score": listed(guided, shown),
            },
        )

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        sources = {"prompt": "after the prompt", "negative": "after the negative prompt"}
        return drawn_from_contrast(choice, **sources)

    @property
    def label(self) -> str:
        negative = textwrap.shorten(self.negative, _LABEL_LENGTH, placeholder="…")
        return f"guidance {self.scale:g}" + (f" against “{negative}”" if negative else "")

    @property
    def parallel_texts(self) -> int:
        return 2

    def generation_config(self) -> tuple[dict[str, Any], list[str]]:
        caveat = (
            "The negative prompt is left out. Give its tokens to generate as negative_prompt_ids."
        )
        return {"guidance_scale": self.scale}, [caveat] if self.negative.strip() else []
