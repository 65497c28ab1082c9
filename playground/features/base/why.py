"""The tokens that a person may mean by what they type into "Why not…"."""

import re

from engine.vocabulary import Vocabulary
from playground.runs.run import StoredRun

_END_WORDS = {"end", "<end>", "eos", "<eos>", "end token", "the end token"}
_SPELLED = {"·": " ", "↵": "\n", "⇥": "\t", "␍": "\r", "\\n": "\n", "\\t": "\t"}
_LONGEST = 200


def meanings(
    asked: str, run: StoredRun, vocabulary: Vocabulary | None, width: int
) -> tuple[list[int], str]:
    """The tokens, with a remark where they need one."""
    asked = asked[:_LONGEST]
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
