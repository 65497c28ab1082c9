"""The particles of an SMC run, drawn over its steps with their weights and their resampling."""

from collections import defaultdict
from collections.abc import Sequence

from markupsafe import Markup

from engine.samplers import percent
from playground.features.constrain.lineages import Generation, Group, generations
from playground.features.constrain.scene import ConstrainScene
from playground.ui import strip, svg
from playground.ui.cards import card, count, heading
from playground.ui.labels import CHARACTER, fitted
from playground.ui.markup import figure, join, slot, tag
from playground.ui.state import go_to

# In pixels.
_NARROWEST, _WIDEST, _GAP, _EDGE = 108, 170, 20, 4  # a step's column, and the space for its ribbons
_ESS_TOP, _ESS_HEIGHT, _TOP = 18, 30, 104
_ROW, _TWO_ROWS, _LEGIBLE, _TALLEST = 20, 32, 15, 320
_LABELLED_IN_A_CROWD = 7

_ENDINGS = {
    "finished": "It has finished a valid text.",
    "cut": "It was cut off with no valid text, so its weight is zero.",
    "dead_end": "No token could follow, so its weight is zero.",
}
_KEY = (
    "A box holds the n particles with the same text, and its bar is their share of the weight. "
    "Green leads to the text above, ★ was drawn as the output, and ✕ ends a lineage. ESS is the "
    "effective sample size; when it is under half of the particles, they are resampled (↻)."
)

Spans = dict[Group, tuple[float, float]]  # the top and the bottom of each box


def picture() -> Markup:
    """It is hidden for a run of another strategy."""
    label = "The particles over the steps, with their weights and resampling"
    parts = slot("particles-summary", "next"), figure("particles", label)
    return tag("div", parts, tag("p", _KEY, cls="caption"), cls="optional")


def layout() -> Markup:
    return card(heading("Particles"), strip.near_walker(), picture(), cls="optional")


def summary(scene: ConstrainScene) -> Markup | None:
    if not (steps := scene.run.derived(generations)):
        return None
    last = steps[-1].population
    here = "This token was forced, before the particles parted."
    if (index := scene.cursor - steps[0].position) >= 0:
        now = steps[min(index, len(steps) - 1)].population
        here = f"At this token the ESS is {now.ess:.1f} of {len(now.particles):,}"
        here += ", so the particles are resampled." if now.resampled else "."
    return join(tag("span", here), tag("span", _estimate(scene, last.estimate)))


def _estimate(scene: ConstrainScene, mean_weight: float) -> Markup:
    recipe = scene.run.trace.recipe
    if any(stage.enabled for stage in recipe.chain):
        return join("With the samplers off, SMC also estimates the probability of a valid text.")
    what = "a valid text" if _has_ended(scene) else "keeping to the constraint so far"
    given = " after the forced tokens" if recipe.prefix else ""
    meaning = f"Estimated probability of {what}{given}, with no mask: "
    return join(meaning, tag("b", percent(mean_weight)))


def drawing(scene: ConstrainScene) -> Markup | None:
    if not (steps := scene.run.derived(generations)):
        return None
    room = scene.width("particles") - 2 * _EDGE
    fit, now = max(3, (room + _GAP) // _NARROWEST), scene.cursor - steps[0].position
    first = max(0, min(now - fit // 2, len(steps) - fit))
    # Other particles may go on after the chosen text ends, where the cursor cannot follow.
    shown = steps[first:] if scene.cursor == scene.count - 1 else steps[first : first + fit]
    pitch = min(_WIDEST, max(_NARROWEST, (room + _GAP) / len(shown)))
    width, height = pitch - _GAP, min(_TALLEST, _ROW * len(steps[0].population.particles))

    shapes, titles, boxes = defaultdict[str, list[str]](list), list[Markup](), list[Markup]()
    keys, before, focus = dict[Group | None, str](), Spans(), 0.0
    for number, step in enumerate(shown):
        x, spans = _EDGE + number * pitch, _stacked(step.groups, height)
        titles.append(_title(step, x, width, step.position == scene.cursor))
        focus = x + width / 2 if step.position <= scene.cursor else focus
        for cls, shape in _ribbons(before, spans, x):
            shapes[cls].append(shape)
        for place, (group, (top, bottom)) in enumerate(spans.items()):
            if bottom - top < _LEGIBLE:  # there may be hundreds, so they share one element
                shapes[f"sliver {_tone(group)}"].append(_bar(x, top, width, bottom - top))
                shapes[f"filled {_tone(group)}"].append(
                    _bar(x, top, width * group.weight, bottom - top)
                )
                continue
            keys[group] = f"particles {step.position} {place}"
            is_output = group.is_chosen and step is steps[-1] and _has_ended(scene)
            boxes.append(
                svg.item(
                    keys[group],
                    _tip(scene, step, group, is_output),
                    _box(_label(scene, group, is_output), group, width, bottom - top),
                    actions=[go_to(min(step.position, scene.count - 1))],
                    cls=_tone(group) + (" dashed" if group.dies else ""),
                    style=svg.at(x, (top + bottom) / 2),
                    data_parent=keys.get(group.parent),
                )
            )
        before = spans
    across = len(shown) * pitch
    return svg.drawing(
        across - _GAP + 2 * _EDGE,
        _TOP + height + _EDGE,
        _sample_sizes(steps, now, min(across, max(room + _GAP, 3 * _NARROWEST))),
        tag("g", titles),
        tag("g", [_path(cls, parts) for cls, parts in sorted(shapes.items())]),
        tag("g", boxes),
        data_focus=[round(focus), 0],
    )


def _has_ended(scene: ConstrainScene) -> bool:
    return scene.run.trace.finish not in (None, "cancelled")


def _stacked(groups: Sequence[Group], height: float) -> Spans:
    """Each box gets a row, and the rest of the height goes by its further particles.

    Where the rows would not fit, only the chosen group and the heaviest get one.
    """
    labelled = set(groups)
    if _ROW * len(groups) > height:
        ranked = sorted(groups, key=lambda group: (not group.is_chosen, -group.weight))
        labelled = set(ranked[:_LABELLED_IN_A_CROWD])
    further = sum(group.count for group in groups) - len(labelled)
    each_further = (height - _ROW * len(labelled)) / further if further else 0
    spans, top = Spans(), float(_TOP)
    for group in groups:
        size = each_further * group.count
        if group in labelled:
            size += _ROW - each_further
        spans[group], top = (top, top + size - min(2, size / 5)), top + size
    return spans


def _ribbons(before: Spans, after: Spans, x: float) -> list[tuple[str, str]]:
    """From each box to its children, among whom it is divided by their counts."""
    ribbons, used = [], defaultdict[Group, int](int)
    left, middle = x - _GAP, x - _GAP / 2
    for group, (top, bottom) in after.items():
        if (parent := group.parent) is None or parent not in before or not parent.copies:
            continue
        start, end = before[parent]
        upper, lower = (
            start + (end - start) * (used[parent] + more) / parent.copies
            for more in (0, group.count)
        )
        used[parent] += group.count
        shape = (
            f"M{left:.1f} {upper:.1f}C{middle:.1f} {upper:.1f} {middle:.1f} {top:.1f} {x:.1f} "
            f"{top:.1f}V{bottom:.1f}C{middle:.1f} {bottom:.1f} {middle:.1f} {lower:.1f} {left:.1f} "
            f"{lower:.1f}Z"
        )
        ribbons.append(("ribbon accepted" if group.is_chosen else "ribbon rest", shape))
    return ribbons


def _bar(x: float, top: float, width: float, height: float) -> str:
    return f"M{x:.1f} {top:.1f}h{width:.1f}v{height:.1f}h{-width:.1f}Z"


def _path(cls: str, parts: Sequence[str]) -> Markup:
    return tag("path", d="".join(parts), cls=cls)


def _tone(group: Group) -> str:
    if group.is_chosen:
        return "accepted"
    if group.dies:
        return "removed"
    return "muted" if group.token is None else "kept"


def _label(scene: ConstrainScene, group: Group, is_output: bool) -> str:
    mark = "★ " if is_output else "✕ " if group.dies else ""
    if group.token is None:
        return mark + ("dead end" if group.status == "dead_end" else "ended")
    is_end = group.token in scene.run.trace.end_tokens
    return mark + ("(end)" if is_end else scene.run.piece(group.token).label)


def _whole_percent(weight: float) -> str:
    if 0 < weight < 0.01:
        return "<1%"
    return ">99%" if 0.99 < weight < 1 - 1e-9 else f"{weight:.0%}"


def _box(label: str, group: Group, width: float, height: float) -> list[Markup]:
    share = _whole_percent(group.weight)
    if height >= _TWO_ROWS - 2:
        words = [
            svg.text(4, -8, fitted(label, int((width - 6) / CHARACTER)), "mono"),
            svg.text(4, 5, f"n={group.count:,}", "small muted"),
            svg.text(width - 3, 5, share, "small end"),
        ]
    else:
        words = [
            svg.text(4, -1, fitted(label, int((width - 10 - 8 * len(share)) / CHARACTER)), "mono"),
            svg.text(width - 3, -1, share, "small end"),
        ]
    thick = 3 if height < 2 * _TWO_ROWS else 8
    return [
        svg.box(0, 0, width, height, "frame"),
        svg.box(0, (height - thick) / 2, width * group.weight, thick, "filled"),
        svg.box(-1, 0, width + 2, height + 2, "ring"),
        *words,
    ]


def _tip(scene: ConstrainScene, step: Generation, group: Group, is_output: bool) -> str:
    pieces, ancestor = list[str](), group
    while len(pieces) < 12:
        if ancestor.token is not None:
            pieces.append(scene.run.piece(ancestor.token).label)
        if ancestor.parent is None:
            break
        ancestor = ancestor.parent
    else:
        pieces.append("…")
    lines = [
        "".join(reversed(pieces)),
        f"{count(group.count, 'particle')}, with {percent(min(1.0, group.weight))} of the weight.",
        _ENDINGS.get(group.status),
        "It was drawn as the output." if is_output else None,
    ]
    if step.population.resampled and group.copies is not None:
        lines.append(f"Resampling left {count(group.copies, 'copy', 'copies')}.")
    return "\n".join(filter(None, lines))


def _title(step: Generation, x: float, width: float, is_current: bool) -> Markup:
    ess = f"ESS {step.population.ess:.1f}" + (" ↻" if step.population.resampled else "")
    return join(
        svg.box(x, _TOP - 20, width, 32, "wash") if is_current else None,
        svg.text(
            x + width / 2,
            _TOP - 27,
            f"Token {step.position + 1:,}",
            "middle bold now" if is_current else "middle",
        ),
        svg.text(x + width / 2, _TOP - 12, ess, "small muted middle"),
    )


def _sample_sizes(steps: Sequence[Generation], now: int, across: float) -> Markup:
    """The ESS at every step of the run, as bars under the line at which it resamples."""
    particles, pitch = len(steps[0].population.particles), across / len(steps)
    width, floor = pitch - min(_GAP, pitch / 5), _ESS_TOP + _ESS_HEIGHT
    bars, marks = defaultdict[str, list[str]](list), []
    for number, step in enumerate(steps):
        x, height = _EDGE + number * pitch, _ESS_HEIGHT * step.population.ess / particles
        tone = "kept" if number == now else "removed" if step.population.resampled else "rest"
        bars[f"filled {tone}"].append(_bar(x, floor - height, width, height))
        if step.population.resampled:
            marks.append(svg.text(x + width / 2, floor + 8, "↻", "small middle"))
    half, end = floor - _ESS_HEIGHT / 2, _EDGE + across - pitch + width
    return tag(
        "g",
        svg.text(_EDGE, 7, f"ESS at each of the {count(len(steps), 'step')}", "small muted"),
        [_path(cls, parts) for cls, parts in sorted(bars.items())],
        svg.line([(_EDGE, half), (end, half)], "dashed"),
        marks,
    )
