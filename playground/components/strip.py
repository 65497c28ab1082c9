"""The token strip: a run's text, one clickable token at a time, with the step controls."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from engine import Choice
from engine.models import common_length
from engine.samplers import percent
from engine.vocabulary import Piece, visible
from playground.components import controls, terms
from playground.components.cards import card, note
from playground.figures.canvas import describe
from playground.markup import job, join, put, slot, tag
from playground.protocol import Lazy, View
from playground.runs import StoredRun

_DARKEST_BITS = 8
CursorAt = Callable[[StoredRun, int], int]  # the cursor that shows an output position


def walker() -> Markup:
    return join(
        controls.button("◀", {"walk": -1}, aria_label="Previous", title="Previous (←)"),
        controls.button("▶", {"walk": 1}, aria_label="Next", title="Next (→)"),
        controls.button(
            [tag("span", "Play", data_hide="playing"), tag("span", "Pause", data_show="playing")],
            {"play": True},
            title="Play or pause (Space)",
            cls="play",
        ),
        slot("place", "place", aria_live="polite"),
    )


def steps() -> Markup:
    return tag("div", walker(), slot("ending", "ending"), slot("change", "change"), cls="steps")


def text_slot() -> Markup:
    return slot(
        "strip", "strip", tabindex=0, role="group", aria_label="The generated text", dir="auto"
    )


def layout() -> Markup:
    return card(text_slot(), steps(), slot("remarks"), slot("branches", "branches"))


def fill(view: View, run: StoredRun, branches: Sequence[StoredRun], outdated: bool) -> None:
    """The parts that do not depend on the cursor, for a run that is stepped through by token."""
    view.facts["count"] = len(run.trace.choices)
    view.panels["strip"] = Lazy(run.edition, lambda: _text(run))
    fill_around(view, run, branches, outdated)


def fill_around(
    view: View,
    run: StoredRun,
    branches: Sequence[StoredRun],
    outdated: bool,
    cursor_at: CursorAt = lambda run, position: position,
) -> None:
    trace = run.trace
    more = controls.button("Write more", job("more"), cls="link")
    view.panels["ending"] = join(
        badge(run),
        _ending(run),
        more if trace.finish in ("length", "cancelled") else None,
    )
    view.panels["remarks"] = join(as_read(run), remarks(run, outdated, trace.warnings))

    def chips() -> Markup:
        buttons = [
            _branch(n + 1, branch, branches[:n], cursor_at) for n, branch in enumerate(branches)
        ]
        own = trace.recipe.model_dump(
            mode="json", exclude={"prefix", "constraint", "strategy", "max_tokens"}
        )
        restore = {"set": {f"recipe.{name}": value for name, value in own.items()}}
        reuse = controls.button("Use this branch's prompt and samplers", restore, cls="link")
        return join(tag("span", "Branches"), buttons, reuse) if len(buttons) > 1 else join()

    view.panels["branches"] = Lazy((run.id, [branch.edition for branch in branches]), chips)


def badge(run: StoredRun) -> Markup | None:
    origin = "recorded example" if run.bundled else "opened file"
    return tag("span", origin, cls="badge") if run.recorded else None


def as_read(run: StoredRun) -> Markup | None:
    """The text itself, where the strip must show some characters as their bytes."""
    pieces = (run.piece(token).data for token in run.trace.tokens)
    if all(data.decode(errors="ignore").encode() == data for data in pieces):
        return None
    return note(
        "Some characters take several tokens. It reads: ", tag("bdi", run.trace.text, cls="read")
    )


def remarks(run: StoredRun, outdated: bool, warnings: Sequence[str]) -> Markup:
    prompt = run.trace.recipe.prompt
    shown = prompt if len(prompt) <= 90 else prompt[:89] + "…"
    other = f"Written by {run.trace.model.name} for “{shown}”. Generate runs what is above."
    return join(map(note, dict.fromkeys([other] * outdated + [*warnings])))


def _text(run: StoredRun) -> Markup:
    dropped, choices = terms.abandoned(run), run.trace.choices
    tokens = (join(dropped.get(at), _token(run, at, choice)) for at, choice in enumerate(choices))
    return join(tokens, dropped.get(len(choices)))


def _ending(run: StoredRun) -> str | None:
    trace = run.trace
    if run.stepped and trace.finish == "length":
        return "A new text, one token in." if len(trace.tokens) == 1 else None
    if run.stepped and trace.finish == "cancelled":
        return None
    return trace.finish_detail if trace.finish != "dead_end" else None


def token_span(run: StoredRun, token: int, cls: str, title: str, **attributes: Any) -> Markup:
    """A token as it reads in running text, with what cannot be read there made visible."""
    return _span(token, run.piece(token), cls, title, **attributes)


def _span(token: int, piece: Piece, cls: str, title: str, **attributes: Any) -> Markup:
    label = piece.label
    if piece.data.strip(b" ") and not piece.special:
        label = " ".join(visible(part) for part in piece.data.split(b" "))
    odd = " special" if piece.special or "‹" in label else ""
    span = tag(
        "span",
        label,
        cls=f"tok {cls}{odd}",
        title=f"{title}\n{describe(token, piece)}",
        **attributes,
    )
    return join(span, tag("br") if piece.data.endswith(b"\n") else None)


def _token(run: StoredRun, position: int, choice: Choice) -> Markup:
    if choice.token is None:
        return tag("span", "dead end", cls="tok dead", **selecting(position))
    logprob = -math.inf if choice.logprob is None else choice.logprob
    bits, forced = abs(logprob) / math.log(2), position in run.given
    title = "Forced. " * forced + f"{percent(math.exp(logprob))} from the model: {bits:.1f} bits"
    if choice.logprob is None and run.trace.model.top:
        title = "Forced. The server does not list its probability."
    shade = f"--shade:{min(1, bits / _DARKEST_BITS):.0%}"
    cls = "forced" if forced else ""
    return _placed(choice.token, run.piece(choice.token), cls, title, shade, position)


@functools.lru_cache(4096)  # a growing text is drawn again several times a second
def _placed(token: int, piece: Piece, cls: str, title: str, shade: str, position: int) -> Markup:
    return _span(token, piece, cls, title, style=shade, **selecting(position))


def selecting(position: int) -> dict[str, Any]:
    marks = {"current": ["ui.cursor", position], "changed": ["facts.change", position]}
    return {"data_action": put(cursor=position), "data_class": marks}


def _branch(
    number: int, run: StoredRun, others: Sequence[StoredRun], cursor_at: CursorAt
) -> Markup:
    """Named by its words from where it parts from the nearest earlier branch."""
    tokens, recipe = run.trace.tokens, run.trace.recipe
    start = max((common_length(tokens, o.trace.tokens) for o in others), default=0)
    start = max(0, min(start, len(tokens) - 1))
    words = b"".join(run.piece(token).data for token in tokens[start : start + 5])
    label = " ".join(words.decode(errors="replace").split())[:24] or str(run.trace.finish).replace(
        "_", " "
    )
    settings = [
        *(stage.label for stage in recipe.chain if stage.enabled),
        f"seed {recipe.seed}",
        recipe.strategy.label,
    ]
    return controls.button(
        [tag("b", str(number)), tag("bdi", f"{'…' if start else ''}{label}")],
        put(run=run.id, cursor=cursor_at(run, start)),
        data_pressed=["ui.run", run.id],
        data_key=f"branch-{number}",
        title=f"{', '.join(settings)}\n{run.trace.text[:400]}",
    )
