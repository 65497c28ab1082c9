"""What a run of a sweep costs, counted so that it does not depend on the other settings."""

from collections.abc import Iterable, Mapping

from engine.records.recipe import Recipe
from engine.records.trace import Trace


def scored_tokens(trace: Trace) -> int:
    """Ten beams take about as many passes as one, but score ten tokens in each."""
    return 1 + sum(each.nodes for each in trace.timeline if each.kind == "decode")


def shared_seconds(ends: Mapping[int, float], runs: int) -> dict[int, float]:
    """Each moment of a batch is divided equally among the runs that were still going.

    `runs` started together. `ends` has the seconds after which each ended, by its number; a run
    that is not there was stopped later. The shares of a whole batch add up to its time.
    """
    shares, share, before = {}, 0.0, 0.0
    for ended, number in enumerate(sorted(ends, key=ends.__getitem__)):
        share += (ends[number] - before) / (runs - ended)
        shares[number], before = share, ends[number]
    return shares


def prompt_readers(recipes: Iterable[Recipe]) -> list[Recipe]:
    """Very short runs that put these prompts in the prefix cache.

    Without them the first setting would pay for reading the prompts, and the others would not.
    """
    plain = {"chain": (), "constraint": None, "strategy": {"type": "greedy"}}
    readers: list[Recipe] = []
    for recipe in recipes:
        reader = recipe.replace(**plain, prefix=(), stop=(), max_tokens=1, seed=0)
        if recipe.strategy.helpers:  # they read it too; a draft model, once it has room to draft
            reader = reader.replace(strategy=recipe.strategy, max_tokens=min(3, recipe.max_tokens))
        if reader not in readers:
            readers.append(reader)
    return readers
