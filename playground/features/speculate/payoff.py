"""What speculation bought in a run: the tiles, the text by origin, depth and time."""

import statistics
from collections import Counter

from markupsafe import Markup

from engine.extend import Drafter
from engine.records import Split
from engine.studies import Parting
from playground.features.speculate.scene import DISTURBED, SIZED, SpeculateScene, accept_phase
from playground.ui import controls
from playground.ui.actions import Job
from playground.ui.cards import bar, card, count, note, tile
from playground.ui.labels import milliseconds
from playground.ui.markup import join, tag
from playground.ui.state import FACTS, go_to
from playground.ui.strip import token_span

_DEEPEST = 8


def text(scene: SpeculateScene) -> Markup:
    """The output, each token coloured by where it came from, and linked to its round."""
    run, spans, number = scene.run, [], -1
    for step in run.trace.steps:
        number += step.round is not None
        accepted = step.round.accepted if step.round else []
        for place, id in enumerate(step.tokens):
            source = (
                step.round.nodes[accepted[place]].source
                if step.round and place < len(accepted)
                else None
            )
            origin = f"Drafted by {source}, and accepted" if source else "The model's own"
            where = f"in round {number + 1}" if step.round else "from the prompt's pass"
            earlier = step.position + place < len(run.trace.recipe.prefix)
            spans.append(
                token_span(
                    id,
                    run.piece(id),
                    "" if earlier else "drafted" if source else "own",
                    "Written before this run" if earlier else f"{origin}, {where}",
                    data_action=[go_to(accept_phase(number))],
                    data_class={"current": [FACTS / "group", number]},
                )
            )
    dead = tag("span", "dead end", cls="tok dead") if run.trace.finish == "dead_end" else None
    return join(spans, dead)


def tiles(scene: SpeculateScene) -> Markup:
    trace, raced = scene.run.trace, scene.ui.race
    written = max(1, len(scene.run.choices) - len(trace.recipe.prefix))
    part = f", for the last {count(written, 'token')}" if trace.recipe.prefix else ""
    first = [
        tile(
            f"{written / max(1, trace.passes):.2f}",
            "tokens a pass of the model",
            "The prompt's pass counts as one.",
        ),
        tile(f"{trace.passes:,} of {written:,}", f"passes, against plain decoding{part}"),
    ]
    again = controls.button(
        "⟳", Job("race"), cls="icon", aria_label="Race again", title="Race again"
    )
    if raced is None or raced.run != scene.ui.run:
        start = controls.button(
            "Race plain decoding", Job("race"), aria_disabled=None if trace.finish else "true"
        )
        offer = tag(
            "div", start, tag("span", "Times both, and compares their texts."), cls="tile offer"
        )
        return join(map(card, first), card(offer, cls="double"))
    race, recorded = raced.result, raced.recorded
    rates = f"{race.speculative:.0f} vs {race.plain:.0f} tok/s, "
    speed = tile(
        f"{race.speculative / race.plain:.2f}× as fast",
        join(rates, "recorded " if recorded else "measured ", again),
        "Two runs of each in turns, with nothing drawn meanwhile, timed from the first token on.",
    )
    if race.parting is None:
        same = tile("✓ identical", "to the text of plain decoding")
    else:
        same = tile(f"parts at token {race.parting.position + 1:,}", _parted(scene, race.parting))
    slower = _why_slower(scene.strategy.drafter) if race.speculative < race.plain else ""
    remark = DISTURBED if race.disturbed else slower
    return join(map(card, [*first, speed, same]), note(remark) if remark else None)


def _why_slower(drafter: Drafter) -> str:
    if getattr(drafter, "sized", False):
        return "Slower, because too few guesses were accepted to pay for drafting them."
    fewer = "fewer nodes, only those that pay," if drafter.type in SIZED else "fewer nodes"
    return (
        "Slower, because on that machine a node costs more time than it saves. "
        f"Try {fewer} or the Automatic drafter."
    )


def _parted(scene: SpeculateScene, parting: Parting) -> Markup:
    strategy = scene.strategy
    gap, cause = "", "This rule does not keep the text."
    if parting.gap is not None:
        gap = f", whose logit is {abs(parting.gap):.3g} {'higher' if parting.gap > 0 else 'lower'}"
    if strategy.greedy or strategy.accept == "exact":
        margin = "" if parting.margin is None else f" It won by {parting.margin:.2g}."
        cause = f"Passes of other sizes round differently.{margin}"
    wrote = ("It wrote ", tag("bdi", parting.speculative), "; plain decoding wrote ")
    return join(wrote, tag("bdi", parting.plain), f"{gap}. {cause}")


def by_depth(scene: SpeculateScene) -> Markup:
    offered, taken = Counter[int](), Counter[int]()
    for round in (step.round for step in scene.rounds if step.round):
        offered.update({len(round.path(index)) for index in range(len(round.nodes))})
        taken.update(range(1, len(round.accepted) + 1))
    if not offered:
        return note("Nothing was drafted.")
    rows = [
        tag(
            "div",
            tag("span", f"depth {depth}"),
            bar(taken[depth] / total, "drafted"),
            tag("span", f"{taken[depth] / total:.0%} of {total:,}"),
            cls="meter",
        )
        for depth, total in sorted(offered.items())[:_DEEPEST]
    ]
    deeper = sum(number for depth, number in taken.items() if depth > _DEEPEST)
    more = f" Accepted deeper still: {count(deeper, 'token')}." if deeper else ""
    return join(rows, note(f"Of the rounds that drafted that deep.{more}"))


def time_source(scene: SpeculateScene) -> Markup:
    return join("as recorded" if scene.run.origin else "measured here")


def time_split(scene: SpeculateScene) -> Markup | None:
    if not (splits := [step.split for step in scene.rounds if step.split]):
        return None
    mean = Split(
        **{part: statistics.fmean(getattr(s, part) for s in splits) for part in Split.model_fields}
    )
    shown = {"This round": scene.step.split or mean, "The average round": mean}
    longest = max(sum(value for _, value in split) for split in shown.values()) or 1
    words = {"draft": "drafting", "verify": "the model's pass", "rest": "samplers and the record"}
    rows = [
        tag(
            "div",
            tag("span", name),
            tag(
                "i",
                [tag("i", cls=part, style=f"width:{value / longest:.1%}") for part, value in split],
                cls="track",
            ),
            tag(
                "span",
                [
                    join(tag("i", cls=f"key {part}"), f"{milliseconds(value)} {words[part]}")
                    for part, value in split
                ],
            ),
            cls="split",
        )
        for name, split in shown.items()
    ]
    return join(rows)
