"""The candidates of a reranking, and how far each agrees with each other one."""

from markupsafe import Markup

from engine import Trace
from engine.strategies import Reranking
from playground.features.base.details import detail_panel
from playground.ui.cards import note, table
from playground.ui.markup import Child, join, tag
from playground.ui.strip import shade

_SCORES = {"logprob": "log-probability", "mbr": "mean chrF", "vote": "votes"}
_DECIMALS = {"logprob": 3, "mbr": 1, "vote": 0}
_CHRF = "The numbered columns give each text's chrF against that text: 100 is the same characters."
_ENDINGS = {"length": " ‹cut off›", "dead_end": " ‹dead end›"}


@detail_panel(Reranking, "The candidates")
def candidates(reranking: Reranking, trace: Trace) -> Markup:
    is_vote, rows = reranking.by == "vote", []
    for number, each in enumerate(reranking.candidates):
        ending = tag("span", _ENDINGS.get(each.finish), cls="help")
        cells: list[Child] = [
            tag("b", f"{number + 1} ◀") if number == reranking.winner else number + 1,
            tag("span", tag("bdi", each.text), ending, cls="candidate prose", tabindex=0),
            *([tag("bdi", each.answer[:40] or "none")] if is_vote else []),
            f"{each.score:.{_DECIMALS[reranking.by]}f}",
        ]
        for other, value in enumerate(reranking.agreement[number], 1):
            said = ("=" if value else "·") if is_vote else f"{value:.0f}"
            about = f"Text {number + 1} against text {other}"
            cells.append(tag("span", said, cls="heat-cell", style=shade(value / 100), title=about))
        rows.append(cells)
    numbers = [str(number) for number in range(1, len(rows) + 1)]
    titles = ["text", "reads", *(["answer"] if is_vote else []), _SCORES[reranking.by], *numbers]
    return join(
        tag("div", table(titles, rows), cls="reranking"),
        note(reranking.verdict, " ", "= marks the same answer." if is_vote else _CHRF),
    )
