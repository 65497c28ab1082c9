"""What a strategy records at each step. Plain data: views draw it and never reconstruct it."""

from typing import Literal

from engine.options import Frozen
from engine.samplers.table import Table

Finish = Literal["stop", "length", "dead_end", "cancelled"]


class Choice(Frozen):
    """One output position. `token` is None at a dead end."""

    token: int | None
    picked: int | None  # what the strategy would have taken; only a forced token differs
    forced: bool = False
    logprob: float | None = None  # of `token` under the model alone, in nats
    prob: float = 0.0  # of `token` after the chain
    table: Table


class Step(Frozen):
    """One round. Its tokens follow the first `position` tokens of the output."""

    position: int
    choices: tuple[Choice, ...]
    text: str = ""  # what this step released: whole characters that can be no stop string
    seconds: float = 0.0  # since the run began

    @property
    def tokens(self) -> list[int]:
        return [choice.token for choice in self.choices if choice.token is not None]


class Pass(Frozen):
    """One call of a model on behalf of a run. A long prompt takes several."""

    kind: Literal["prefill", "decode"]
    model: str
    nodes: int
    start: float  # seconds since the run began
    seconds: float
    cache_bytes: int  # the keys and values that the run holds after it
    runs: int = 1  # how many runs shared it
