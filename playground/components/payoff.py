"""What speculation bought in a run: the tiles, the text by origin, depth and time."""

import statistics
from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from engine import Step
from engine.records import Split
from engine.strategies import Speculative
from engine.studies import Parting, Race
from playground.components import controls
from playground.components.cards import bar, card, count, note, tile
from playground.components.rounds import ACCEPT, PHASES
from playground.components.strip import token_span
from playground.components.timeline import milliseconds
from playground.markup import job, join, put, tag
from playground.runs import StoredRun

_DEEPEST = 8


def rounds_of(run: StoredRun) -> list[Step]:
    return [step for step in run.trace.steps if step.round is not None]


def text(run: StoredRun) -> Markup:
    """The output, each token coloured by where it came from, and linked to its round."""
    spans, number = [], -1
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
            spans.append(
                token_span(
                    run,
                    id,
                    "drafted" if source else "own",
                    f"{origin}, {where}",
                    data_action=put(cursor=len(PHASES) * max(0, number) + ACCEPT),
                    data_class={"current": ["facts.round", number]},
                )
            )
    dead = tag("span", "dead end", cls="tok dead") if run.trace.finish == "dead_end" else None
    return join(spans, dead)


def tiles(run: StoredRun, race: Race | None, recorded: bool) -> Markup:
    trace, written = run.trace, len(run.trace.choices)
    first = [
        tile(
            f"{written / max(1, trace.passes):.2f}",
            "tokens a pass of the model",
            "The prompt's pass counts as one.",
        ),
        tile(f"{trace.passes:,} of {written:,}", "passes, against plain decoding"),
    ]
    again = controls.button(
        "⟳", job("race"), cls="icon", aria_label="Race again", title="Race again"
    )
    if race is None:
        start = controls.button(
            "Race plain decoding", job("race"), aria_disabled=None if trace.finish else "true"
        )
        offer = tag(
            "div", start, tag("span", "Times both, and compares their texts."), cls="tile offer"
        )
        return join(map(card, first), card(offer, cls="double"))
    rates = f"{race.speculative:.0f} vs {race.plain:.0f} tok/s, "
    speed = tile(
        f"{race.speculative / race.plain:.2f}× as fast",
        join(rates, "recorded " if recorded else "measured ", again),
        "Two runs of each in turns, with nothing drawn meanwhile, timed from the first token on.",
    )
    if race.parting is None:
        same = tile("✓ identical", "to the text of plain decoding")
    else:
        same = tile(f"parts at token {race.parting.position + 1:,}", _parted(run, race.parting))
    slower = (
        "Slower, because on that machine a node costs more time than it saves. Try fewer nodes, "
        "or the Automatic drafter."
    )
    return join(
        map(card, [*first, speed, same]), note(slower) if race.speculative < race.plain else None
    )


def _parted(run: StoredRun, parting: Parting) -> Markup:
    strategy = run.trace.recipe.strategy
    assert isinstance(strategy, Speculative)
    gap, cause = "", "This rule does not keep the text."
    if parting.gap is not None:
        gap = f", whose logit is {abs(parting.gap):.3g} {'higher' if parting.gap > 0 else 'lower'}"
    if strategy.greedy or strategy.accept == "exact":
        margin = "" if parting.margin is None else f" It won by {parting.margin:.2g}."
        cause = f"Passes of other sizes round differently.{margin}"
    wrote = ("It wrote ", tag("bdi", parting.speculative), "; plain decoding wrote ")
    return join(wrote, tag("bdi", parting.plain), f"{gap}. {cause}")


def by_depth(steps: Sequence[Step]) -> Markup:
    offered, taken = Counter[int](), Counter[int]()
    for round in (step.round for step in steps if step.round):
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


def time_split(steps: Sequence[Step], current: Step) -> Markup:
    splits = [step.split for step in steps if step.split]
    mean = Split(
        **{part: statistics.fmean(getattr(s, part) for s in splits) for part in Split.model_fields}
    )
    shown = {"This round": current.split or mean, "The average round": mean}
    longest = max(sum(value for _, value in split) for split in shown.values())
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
