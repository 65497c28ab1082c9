"""One token a pass: a draw, or the best."""

from engine.extend import Outcome, Rounds, Run, Strategy


class Sample(Strategy):
    """Draws each token from the distribution after the chain."""

    title = "Draw"
    type: str = "sample"

    @property
    def is_plain(self) -> bool:
        return self.is_built_in()  # a subclass may pick in a way that no other engine can

    @property
    def jumps(self) -> bool:
        return type(self).rounds is Sample.rounds

    def rounds(self, run: Run) -> Rounds[None]:
        branch = yield from run.prefill(self.pick, jump=True)
        while not branch.finish:
            branch.append(self.pick(branch.outcome))
            yield run.step(branch)
            yield from run.jump(branch)


class Greedy(Sample):
    """Takes the most likely token after the chain."""

    title = "Greedy"
    type: str = "greedy"

    @property
    def takes_best(self) -> bool:
        return True

    def pick(self, outcome: Outcome) -> int | None:
        return outcome.argmax
