"""The answer to "Why not…", for a token as a person would type it."""

import math
import re

from markupsafe import Markup

from engine import why_not
from engine.extend import Outcome
from engine.vocabulary import Vocabulary
from playground.components import controls
from playground.components.cards import token
from playground.markup import job, join, put, slot, tag
from playground.runs import StoredRun

_END_WORDS = {"end", "<end>", "eos", "<eos>", "end token", "the end token"}
_SPELLED = {"·": " ", "↵": "\n", "⇥": "\t", "␍": "\r", "\\n": "\n", "\\t": "\t"}
_LONGEST = 200


def layout() -> Markup:
    return tag(
        "div",
        tag("label", "Why not…", controls.text("ui.why", placeholder="a token, #id or end")),
        controls.button("the end token", put(why="<end>"), cls="link"),
        slot("why", "answer", aria_live="polite"),
        cls="why",
    )


def answer(
    asked: str, outcome: Outcome, picked: int | None, run: StoredRun, position: int
) -> tuple[list[int], Markup]:
    """The tokens that `asked` may mean, and a line on each."""
    if not asked:
        return [], join()
    vocabulary = outcome.chain.context.vocabulary
    found, remark = _meanings(asked[:_LONGEST], run, vocabulary, len(outcome.logits))
    lines = [
        tag(
            "p",
            token(run.piece(id, vocabulary)),
            f" {why_not(outcome, id, picked)} ",
            controls.button("Force it", job("force", position=position, token=id), cls="link")
            if not outcome.chain.masked or outcome.columns[1][id] > -math.inf
            else None,
        )
        for id in sorted(found, key=lambda id: -outcome.columns[0][id])
    ]
    return found, join(tag("p", remark, cls="help") if remark else None, lines)


def _meanings(
    asked: str, run: StoredRun, vocabulary: Vocabulary | None, width: int
) -> tuple[list[int], str]:
    if by_id := re.fullmatch(r"#([0-9]+)", asked.strip()):
        known = int(by_id[1]) < width
        return ([int(by_id[1])], "") if known else ([], f"Ids run from 0 to {width - 1}.")
    text = asked
    for sign, meant in _SPELLED.items():
        text = text.replace(sign, meant)
    # People leave out the space that begins most tokens.
    spellings = [text, asked, *([] if text[0].isspace() else [f" {text}"])]
    if vocabulary is None:
        named = {piece.data: id for id, piece in run.trace.pieces.items()}
        ids = [named.get(spelling.encode(errors="replace")) for spelling in spellings]
    else:
        ids = [vocabulary.find(spelling) for spelling in spellings]
    ends = run.trace.end_tokens if asked.strip().lower() in _END_WORDS else []
    if found := [id for id in dict.fromkeys([*ends, *ids]) if id is not None and id < width]:
        return found, ""
    if vocabulary is None:
        return [], "Only likely tokens can be looked up until the tokenizer has loaded."
    splits = [vocabulary.encode(spelling) for spelling in dict.fromkeys(spellings)]
    firsts = [split[0] for split in splits if split and split[0] < width]
    if not firsts:
        return [], "The tokenizer has no token for that."
    return list(dict.fromkeys(firsts)), "That is more than one token. It would begin with:"
