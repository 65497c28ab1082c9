"""The token strip: a run's text, one clickable token at a time, with the step controls."""

import functools
import math
from typing import Any

from markupsafe import Markup

from engine import Choice
from engine.samplers import percent
from engine.vocabulary import Piece, visible
from playground.runs.run import StoredRun
from playground.ui import controls
from playground.ui.actions import Command, Job, Walk
from playground.ui.cards import card, note
from playground.ui.cards import token as named_token
from playground.ui.labels import describe
from playground.ui.markup import Child, join, slot, tag
from playground.ui.state import CURSOR, FACTS, PAGE, go_to

_DARKEST_BITS = 8


def step_buttons() -> Markup:
    return join(
        controls.button("◀", Walk(-1), aria_label="Previous", title="Previous (←)"),
        controls.button("▶", Walk(1), aria_label="Next", title="Next (→)"),
    )


def walker() -> Markup:
    playing = [PAGE / "playing"]
    words = [tag("span", "Play", data_hide=playing), tag("span", "Pause", data_show=playing)]
    return join(
        step_buttons(),
        controls.button(words, Command("play"), title="Play or pause (Space)", cls="play"),
        slot("place", "place", aria_live="polite"),
    )


def near_walker() -> Markup:
    """Step buttons that stand over a picture on a phone, where the strip's are far from it."""
    return tag("div", step_buttons(), tag("div", cls="place", data_echo="place"), cls="steps near")


def steps() -> Markup:
    change = slot("change", "change follows")
    return tag("div", walker(), slot("ending", "ending"), change, cls="steps")


def text_slot() -> Markup:
    return slot(
        "strip", "strip", tabindex=0, role="group", aria_label="The generated text", dir="auto"
    )


def layout(*extra: Child) -> Markup:
    return card(
        text_slot(),
        steps(),
        controls.job_status("more", "redraw", "rerun"),
        slot("remarks"),
        extra,
        slot("branches", "branches"),
    )


def rerun_button(label: str = "Run the new settings") -> Markup:
    return controls.button(label, Job("rerun"), cls="redraw")


def badge(run: StoredRun) -> Markup | None:
    return tag("span", run.origin, cls="badge") if run.origin else None


def ending(run: StoredRun) -> str | None:
    """Why the text ends. A text that was stepped to its end has met no limit."""
    trace = run.trace
    if run.stepped and trace.finish == "length":
        return "A new text, one token in." if len(trace.tokens) == 1 else None
    if run.stepped and trace.finish == "cancelled":
        return None
    return trace.finish_detail if trace.finish != "dead_end" else None


def as_read(run: StoredRun) -> Markup | None:
    """The text itself, where the strip must show some characters as their bytes, or more."""
    trace, text = run.trace, tag("bdi", run.trace.text, cls="read")
    may_be_cut = trace.constraint and not {*trace.tokens[-1:]} & {*trace.end_tokens}
    if may_be_cut and trace.finish == "stop":
        written = run.written(len(trace.tokens)).decode(errors="replace")
        if written != trace.text:
            return note("Without what was cut, it reads: ", text)
    if trace.opening.healed and trace.tokens:
        taken = named_token(run.piece(trace.opening.healed[0]))
        return note(
            "Token healing took ", taken, " off the prompt, so the first token begins with it."
        )
    pieces = (run.piece(token).data for token in trace.tokens)
    if all(data.decode(errors="ignore").encode() == data for data in pieces):
        return None
    return note("Some characters take several tokens. It reads: ", text)


def by_surprise(run: StoredRun) -> Markup:
    """The text, shaded by how surprising each token was, with whatever was taken back."""
    dropped = _taken_back(run)
    tokens = (join(dropped.get(at), _token(run, at, each)) for at, each in enumerate(run.choices))
    return join(tokens, dropped.get(len(run.choices)))


def _taken_back(run: StoredRun) -> dict[int, list[Markup]]:
    """By position, each branch that was taken back there, struck out."""
    found: dict[int, list[Markup]] = {}
    for step in run.trace.steps:
        if rewind := step.rewind:
            inner = [each for at in sorted(found) if at > step.position for each in found.pop(at)]
            text = b"".join(run.piece(id).data for id in rewind.tokens).decode(errors="replace")
            title = f"Taken back: it led to “{rewind.phrase}”"
            found.setdefault(step.position, []).extend([*inner, tag("del", text, title=title)])
    return found


def token_span(token: int, piece: Piece, cls: str, title: str, **attributes: Any) -> Markup:
    """A token as it reads in running text, with what cannot be read there made visible."""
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


def surprise_bits(choice: Choice) -> float:
    return math.inf if choice.logprob is None else abs(choice.logprob) / math.log(2)


def shade(share: float) -> str:
    """The style that colours a token, from 0 for not at all to 1 for fully."""
    return f"--shade:{min(1, share):.0%}"


def surprise_shade(choice: Choice) -> str:
    return shade(surprise_bits(choice) / _DARKEST_BITS)


def _token(run: StoredRun, position: int, choice: Choice) -> Markup:
    if choice.token is None:
        return tag("span", "dead end", cls="tok dead", **selecting(position))
    logprob = -math.inf if choice.logprob is None else choice.logprob
    bits, forced = surprise_bits(choice), position in run.forced
    title = f"{percent(math.exp(logprob))} from the model: {bits:.1f} bits"
    if choice.logprob is None and run.trace.model.top:
        title = "The server does not list its probability."
    cls, title = ("forced", f"Forced. {title}") if forced else ("", title)
    return _placed(
        choice.token, run.piece(choice.token), cls, title, surprise_shade(choice), position
    )


@functools.lru_cache(4096)  # a growing text is drawn again several times a second
def _placed(token: int, piece: Piece, cls: str, title: str, style: str, position: int) -> Markup:
    return token_span(token, piece, cls, title, style=style, **selecting(position))


def selecting(position: int) -> dict[str, Any]:
    marks = {"current": [CURSOR, position], "changed": [FACTS / "change", position]}
    return {"data_action": [go_to(position)], "data_class": marks}
