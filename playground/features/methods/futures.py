"""The tree of futures: the likeliest continuations from a token, to grow or to follow."""

import math
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup
from pydantic import NonNegativeInt, ValidationError

from engine import LIMITS, DecodingError, Recipe, Trace
from engine.extend import Frozen
from engine.samplers import percent
from engine.strategies import Futures, FutureTree
from playground.features.base.details import detail_panel
from playground.features.base.probe import Place, Probe
from playground.features.base.step import StepwiseState
from playground.ui import controls
from playground.ui.actions import Action, Job, Set
from playground.ui.cards import count, note
from playground.ui.labels import fitted
from playground.ui.markup import join, tag
from playground.ui.svg.tree import Box, Look, tree

_THICKEST = 11  # pixels, of an edge that holds all of the probability


class Options(Frozen):
    position: int = 0  # at which the tree was grown
    grow: tuple[tuple[NonNegativeInt, ...], ...] = ()
    takes: bool = False  # whether a click takes a branch

    @classmethod
    def at(cls, place: Place) -> "Options":
        try:
            given = cls.model_validate(place.options)
        except ValidationError:
            given = cls()
        if given.position != place.position:
            return cls(position=place.position, takes=given.takes)
        return given.model_copy(update={"grow": given.grow[: _most_growths()]})

    def changed(self, **changes: Any) -> Set:
        return StepwiseState.put(probe_options={**self.model_dump(mode="json"), **changes})


def _nodes_at_a_time() -> int:
    return min(Futures.model_construct().nodes, LIMITS.future_nodes)


def _most_growths() -> int:
    return LIMITS.future_nodes // _nodes_at_a_time() - 1


class FuturesProbe(Probe):
    name, title = "tree", "Futures"
    about = "The likeliest ways in which the text can go on from here, under these samplers."

    def recipes(self, place: Place) -> Sequence[Recipe]:
        strategy, length = place.settings.strategy, place.position + LIMITS.future_nodes
        if strategy.replaces_logits:
            raise DecodingError(
                "The tree of futures follows the model's own logits, and "
                f"{strategy.title or strategy.type} replaces them."
            )
        looking_ahead = place.settings.replace(
            prefix=place.trace.tokens[: place.position],
            max_tokens=min(length, LIMITS.output_tokens or length),
            strategy=Futures(nodes=_nodes_at_a_time(), grow=Options.at(place).grow),
        )
        return [looking_ahead]

    def drawing(self, place: Place, traces: Sequence[Trace], width: int) -> Markup | None:
        (trace,), options = traces, Options.at(place)
        if (found := _tree_of(trace)) is None:
            return None

        def click(tokens: tuple[int, ...], ends: bool) -> Sequence[Action]:
            if options.takes:
                return (
                    [StepwiseState.put(taken=tokens), Job("take", place.position)] if tokens else []
                )
            if ends or len(options.grow) == _most_growths():
                return []
            return [options.changed(grow=[*map(list, options.grow), list(tokens)])]

        clicks = [
            click((), False),
            *(click(found.tokens_to(n), node.ends) for n, node in enumerate(found.nodes)),
        ]
        return futures_drawing(found, trace, width, place.trace.tokens[place.position :], clicks)

    def words(self, place: Place, traces: Sequence[Trace]) -> Markup:
        (trace,), options = traces, Options.at(place)
        if (found := _tree_of(trace)) is None:
            return note("Under these settings no token can follow here.")
        modes = [
            controls.button(
                words,
                options.changed(takes=takes),
                aria_pressed=str(takes == options.takes).lower(),
                data_key=f"takes-{takes}",
            )
            for takes, words in ((False, "grows it"), (True, "takes that branch"))
        ]
        again = controls.button("Prune it back", options.changed(grow=[]), cls="link")
        is_full = len(options.grow) == _most_growths()
        tools = tag(
            "div",
            "A click on a token",
            tag("div", modes, cls="segments", role="group", aria_label="What a click does"),
            again if options.grow else None,
            cls="tools",
        )
        full = note(f"The tree has reached its limit of {LIMITS.future_nodes:,} nodes.")
        return join(tools, full if is_full else None, _key(found, trace))


@detail_panel(FutureTree, "The tree of futures")
def futures_of_a_run(found: FutureTree, trace: Trace) -> Markup:
    return join(futures_drawing(found, trace, 900), _key(found, trace))


def _tree_of(trace: Trace) -> FutureTree | None:
    detail = trace.steps[-1].detail if trace.steps else None
    return detail if isinstance(detail, FutureTree) and detail.nodes else None


def futures_drawing(
    found: FutureTree,
    trace: Trace,
    width: int,
    written: Sequence[int] = (),
    clicks: Sequence[Sequence[Action]] = (),
) -> Markup:
    """`written` are the tokens that follow in the text. `clicks` are for the root and each node."""
    actions = dict(enumerate(clicks))
    last = trace.pieces[trace.tokens[-1]].label if trace.tokens else ""
    root = f"…{last}" if last else "prompt"
    boxes = [
        Box(
            "future",
            -1,
            root,
            "100%",
            "",
            Look("rest hollow"),
            "The text so far",
            actions.get(0, ()),
        )
    ]
    for index, node in enumerate(found.nodes):
        tokens, label = found.tokens_to(index), trace.pieces[node.token].label
        is_written = tokens == tuple(written[: len(tokens)])
        text = fitted("".join(trace.pieces[token].label for token in tokens), 200)
        chance = percent(node.path_prob)
        boxes.append(
            Box(
                f"future {' '.join(map(str, tokens))}",
                node.parent + 1,
                label,
                chance,
                f"{node.path_prob:.0%}" if 0.01 <= node.path_prob < 0.995 else chance,
                Look(
                    "kept" if is_written else "kept hollow",
                    "■" if node.ends else "",
                    1 + _THICKEST * node.path_prob,
                ),
                f"{text}\n{chance} for all of it; {percent(node.prob)} for its last token",
                actions.get(index + 1, ()),
                leads=is_written,
            )
        )
    return tree(width, boxes, None)


def _key(found: FutureTree, trace: Trace) -> Markup:
    first = math.fsum(node.prob for node in found.nodes if node.parent < 0)
    passes = sum(each.kind == "decode" for each in trace.timeline)
    return tag(
        "p",
        tag(
            "b",
            f"{count(len(found.nodes), 'continuation')}, from {count(passes, 'pass', 'passes')}.",
        ),
        f" Their first tokens hold {percent(min(1.0, first))} of the probability. A figure, "
        "and the width of its edge, is the chance that a draw writes all the tokens up to there. "
        "Filled boxes are in the text above, and ■ ends a text.",
        cls="caption",
    )
