"""The first stage on a server's scores, of which only the likeliest tokens are known."""

from engine.samplers.maths import Array
from engine.samplers.stage import Context, Stage


class Known(Stage):
    """Shares out the probability of the unknown tokens among the known ones.

    The logits that reach it are log-probabilities, so the model's own column can show what is
    missing. `type` has no default, which keeps it out of the samplers that a recipe can name.
    """

    name = "Known top"
    count: int

    @classmethod
    def of(cls, top: int | None) -> "Known | None":
        return None if top is None else cls(type="known", count=top)

    def apply(self, logits: Array, at: Context) -> Array:
        return logits
