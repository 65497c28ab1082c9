"""A run's logits under other settings of its strategy, mixed from that strategy's ingredients."""

from collections.abc import Iterator, Mapping, Sequence

from engine.extend import Row, Strategy
from playground.runs.run import StoredRun
from playground.runs.side_runs import SideRun
from playground.runs.store import RunStore

_AT_A_TIME = 128  # positions, so that a long run's ingredients do not push out its own logits


def ingredient_runs(run: StoredRun, position: int) -> list[SideRun]:
    """The runs that read `run`'s tokens as far as `position`, and a little further."""
    trace = run.trace
    count = min(len(run.choices), (position // _AT_A_TIME + 1) * _AT_A_TIME)
    reading: dict[str, object] = {"chain": (), "stop": (), "constraint": None, "seed": 0}
    reading |= {"prefix": tuple(trace.tokens[:count]), "max_tokens": count}
    return [
        SideRun(run.id, trace.recipe.model_copy(update={**reading, "strategy": each}), True)
        for each in (trace.recipe.strategy.ingredients if count and trace.finish else ())
    ]


class Remix(Mapping[int, Row]):
    def __init__(self, store: RunStore, sides: Sequence[SideRun], strategy: Strategy) -> None:
        self._ingredients = [store.logits_of(side.id) for side in sides]
        self._strategy = strategy

    def rows(self, position: int) -> list[Row]:
        """It raises `KeyError` if one is not stored."""
        return [logits[position] for logits in self._ingredients]

    def __getitem__(self, position: int) -> Row:
        return self._strategy.mixed(self.rows(position))

    def __contains__(self, position: object) -> bool:
        return all(position in logits for logits in self._ingredients)

    def __iter__(self) -> Iterator[int]:
        return (position for position in self._ingredients[0] if position in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
