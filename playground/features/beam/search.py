"""A beam search up to one step: its tree, that step's scores, and the final ranking."""

import re

from markupsafe import Markup

from engine.records import Finalist, Hypothesis
from playground.features.beam.scene import BeamScene, BeamState
from playground.ui.cards import note, table, token
from playground.ui.markup import join, tag
from playground.ui.strip import token_span
from playground.ui.svg.tree import Box, Look, tree

_COLUMN = 140  # pixels
_TAIL_TOKENS = 3
_LOOKS = {
    "live": Look("kept", weight=2),
    "pruned": Look("removed hollow", "✕", weight=0.8),
    "finished": Look("accepted", "■", weight=2),
}


def place(scene: BeamScene) -> Markup:
    return join(f"Step {scene.cursor + 1:,} of {scene.count:,}")


def text(scene: BeamScene) -> Markup:
    path = scene.tree.path(scene.chosen.id) if scene.chosen else []
    return join(
        token_span(
            each.token,
            scene.run.piece(each.token),
            "own current" if step == len(path) - 1 else "own",
            f"Running score {each.running:.3f}",
            data_action=[BeamState.put(cursor=step, node=each.id)],
        )
        for step, each in enumerate(path)
    )


def explanation(scene: BeamScene) -> Markup:
    if (each := scene.chosen) is None:
        return join("No token is allowed here.")
    scores = f" has a running score of {each.running:.3f}, normalised {each.score:.3f}"
    return tag("p", token(scene.run.piece(each.token)), f"{scores}: {scene.fate(each)}.")


def search_tree(scene: BeamScene) -> Markup:
    """The last steps that fit."""
    width, step = scene.width("search"), scene.cursor
    first = max(0, step + 2 - max(3, width // _COLUMN))
    boxes, cells, index = list[Box](), list[tuple[int, float]](), {0: 0}
    if not first:
        boxes, cells = [Box("prompt", -1, "prompt", "", "", Look("ink"))], [(0, 0.0)]
    for depth in range(max(1, first), step + 2):
        column = scene.tree.columns[depth - 1]
        shown = [each for each in column if depth > first or each.status == "live"]
        for row, each in enumerate(shown):
            index[each.id] = len(boxes)
            boxes.append(_box(scene, each, index[each.parent] if depth > first else -1))
            cells.append((depth - first, row))
    on_greedy, lowest = scene.on_greedy, max(row for _, row in cells) + 1.3
    parent = index.get(on_greedy[-1], -1) if len(on_greedy) > first else -1
    for depth in range(max(len(on_greedy), first, 1), min(step + 1, len(scene.greedy_tokens)) + 1):
        boxes.append(_greedy_box(scene, depth, parent))
        cells.append((depth - first, lowest))
        parent = len(boxes) - 1
    selected = index.get(scene.chosen.id) if scene.chosen else None
    return tree(width, boxes, selected, cells, tight=True)


def _box(scene: BeamScene, each: Hypothesis, parent: int) -> Box:
    label = ("◆ " if each.id in scene.on_greedy else "") + scene.run.piece(each.token).label
    return Box(
        f"hypothesis {each.id}",
        parent,
        label,
        f"{each.running:.1f} · {each.score:.2f}",
        f"{each.running:.1f}",
        _LOOKS[each.status],
        f"{label}\nrunning {each.running:.3f}, normalised {each.score:.3f}\n{scene.fate(each)}",
        [] if scene.offline else [BeamState.put(node=each.id)],
    )


def _greedy_box(scene: BeamScene, depth: int, parent: int) -> Box:
    assert scene.greedy is not None
    label = scene.greedy.piece(scene.greedy_tokens[depth - 1]).label
    score = scene.greedy_scores[depth - 1]
    tip, brief = f"{label}\ngreedy, running {score:.3f}", f"{score:.1f}"
    look = Look("ink dashed")
    return Box(f"greedy {depth}", parent, f"◆ {label}", f"{brief} greedy", brief, look, tip)


def _endings(scene: BeamScene) -> list[str]:
    """Each hypothesis's last whole words, from far enough back to tell it from the others."""
    run, step = scene.run, scene.tree.steps[scene.cursor]
    paths = [[one.token for one in scene.tree.path(each.id)] for each in step.hypotheses]

    def ending(path: list[int]) -> str:
        start = max(0, len(path) - _TAIL_TOKENS)
        while start and not run.piece(path[start]).data[:1].isspace():
            if len(path) - start >= 2 * _TAIL_TOKENS:  # a text without spaces has no words to keep
                break
            start -= 1
        # Where another ends the same, show the token at which they last differ too.
        twins = [other for other in paths if other != path and other[start:] == path[start:]]
        partings = {max(n for n in range(start) if other[n] != path[n]) for other in twins}
        shown = [*sorted(partings), *range(start, len(path))]
        gaps = ["…" if n and n - 1 not in shown else "" for n in shown]
        return "".join(gap + run.piece(path[n]).label for gap, n in zip(gaps, shown, strict=True))

    return [ending(path) for path in paths]


def scores(scene: BeamScene) -> Markup:
    step, rows = scene.tree.steps[scene.cursor], []
    grouped = any(each.group for each in step.hypotheses)
    for each, ending in zip(step.hypotheses, _endings(scene), strict=True):
        words = [[word, tag("wbr")] for word in re.split("(?=·)", ending)]  # to break between
        name = join(
            f"{each.group + 1}: " if grouped else None,
            f"{_LOOKS[each.status].mark} ",
            tag("bdi", words, cls="token", data_action=[BeamState.put(node=each.id)]),
        )
        cls = {"pruned": "bad", "finished": "good"}.get(each.status)
        label = tag("span", name, cls=cls, title=scene.fate(each))
        rows.append([label, f"{each.running:.2f}", f"{each.score:.2f}"])
    cuts = dict.fromkeys(f"{h.cutoff:.2f}" for h in step.hypotheses if h.cutoff is not None)
    return join(
        table(["ending", "running", "normalised"], rows),
        note(
            f"Cut-off: {', '.join(cuts)}. " if cuts else None,
            "Each group has a cut-off of its own. " if grouped else None,
            f"In the pool: {len(step.pool)}.",
        ),
    )


def ranking(scene: BeamScene) -> Markup:
    trace, strategy = scene.run.trace, scene.strategy
    if not (finalists := trace.beams):
        return note("No text has finished." if trace.finish else "It comes when the search ends.")
    others = [penalty for penalty in (0, 1, 2) if penalty != strategy.length_penalty]
    whole_first = trace.recipe.constraint is not None

    def ranks(penalty: float) -> list[int]:
        """As the search itself ranks, but under another penalty."""
        merits = [
            (whole_first and each.finish == "stop", each.running / len(each.tokens) ** penalty)
            for each in finalists
        ]
        return [1 + sum(other > merit for other in merits) for merit in merits]

    def row(number: int, each: Finalist, moved: list[int]) -> list[Markup | str]:
        group = f" (group {scene.tree.by_id[each.id].group + 1})" if strategy.groups > 1 else ""
        return [
            f"{number}{group}",
            tag("bdi", each.text + ("…" if each.finish == "length" else ""), cls="text"),
            str(len(each.tokens)),
            f"{each.running:.2f}",
            f"{each.score:.3f}",
            *(
                f"{rank}{' ▲' if rank < number else ' ▼' if rank > number else ''}"
                for rank in moved
            ),
        ]

    ranked = zip(finalists, *map(ranks, others), strict=True)
    rows = [row(number, each, moved) for number, (each, *moved) in enumerate(ranked, 1)]
    greedy = scene.greedy
    if greedy and greedy.trace.finish in ("stop", "length") and scene.greedy_scores:
        length, running = len(scene.greedy_scores), scene.greedy_scores[-1]
        figures = str(length), f"{running:.2f}", f"{strategy.normalised(running, length):.3f}"
        rows.append(["◆", tag("bdi", greedy.trace.text, cls="text"), *figures, *[""] * len(others)])
    titles = ["rank", "text", "length", "running", f"÷ length^{strategy.length_penalty:g}"]
    ending = scene.tree.steps[-1].ending
    if trace.finish == "length" and ending == "No beam could go on.":  # as older traces have it
        ending = trace.finish_detail
    reasons = [ending]
    if whole_first and any(each.finish == "length" for each in finalists):
        reasons.append(
            "Under a constraint, a text that the length limit cut (…) ranks after every whole "
            "one, whatever its score."
        )
    if strategy.groups > 1:
        reasons.append(
            "Each group keeps its own best texts, so one that is listed may score under one that "
            "another group dropped. A later group's scores include its diversity penalty."
        )
    if rows and rows[-1][0] == "◆":
        reasons.append("◆ is greedy.")
    reasons.append(
        "The last columns rank these same texts under other length penalties; a new search could "
        "find others."
    )
    return join(
        table([*titles, *(f"rank with penalty {p}" for p in others)], rows), note(" ".join(reasons))
    )
