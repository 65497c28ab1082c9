"""One token a pass: a draw, or the best."""

from engine.samplers.chain import Outcome
from engine.steps import Step
from engine.strategies.base import Strategy
from engine.strategies.run import Move, Rounds, Run


class Sample(Strategy):
    """Draws each token from the distribution after the chain."""

    title = "Draw"
    type: str = "sample"

    def rounds(self, run: Run) -> Rounds[None]:
        path, logits = yield from run.begin(self.pick)
        while not path.finish:
            position = len(path.tokens)
            path, choice = run.choose(path, logits, self.pick)
            yield Move(path, Step(position=position, choices=(choice,)))
            if not path.finish:
                logits = yield from run.score_next(path.tokens[-1])


class Greedy(Sample):
    """Takes the most likely token after the chain."""

    title = "Greedy"
    type: str = "greedy"

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax
