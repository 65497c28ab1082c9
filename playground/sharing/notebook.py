"""The page's panels for a trace that was made elsewhere, as in a notebook."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from engine import LIMITS, DecodingError, Engine, Trace
from engine.errors import quoted
from engine.samplers import Column, percent
from playground.features.base import registry
from playground.features.base.scene import Host
from playground.runs.run import StoredRun, marked_forced, new_id
from playground.runs.store import RunStore
from playground.sharing.standalone import web_page
from playground.ui import labels
from playground.ui.charts import MONO, plain
from playground.ui.markup import tag
from playground.ui.palette import LIGHT

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_COLUMN, _ROW, _LINE = 210, 26, 17  # pixels


@dataclass(frozen=True)
class WebPage:
    """A notebook shows it in a frame. `html` is a whole page, which needs no server or network."""

    html: str = field(repr=False)

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.html, "utf-8")

    def _repr_html_(self) -> str:
        size = "width:100%;height:640px;border:0"  # the page fits the height to itself if it may
        return str(tag("iframe", srcdoc=self.html, style=size, title="Decoding Playground"))


def _checked(trace: Any) -> Trace:
    if not isinstance(trace, Trace):
        raise DecodingError(f"Expected a trace; got {quoted(trace)}.", "trace")
    trace.check()
    if not trace.choices:
        raise DecodingError("The trace holds no token, so there is nothing to show.", "trace")
    return trace


def show(trace: Trace | Sequence[Trace]) -> WebPage:
    """The picture of the tab that suits `trace`, to step through. Several traces become lanes."""
    traces = [*map(_checked, trace if isinstance(trace, list | tuple) and trace else [trace])]
    if len(traces) > LIMITS.lanes:
        message = f"At most {LIMITS.lanes} traces can be shown as lanes; got {len(traces):,}."
        raise DecodingError(message, "trace")
    runs = [StoredRun(new_id(), each, {}, marked_forced(each)) for each in traces]
    store = RunStore()
    for run in runs:
        store.pin(run)
    model = traces[0].recipe.model
    feature = registry.home_of([each.recipe for each in traces])
    host = Host(Engine(models=[]), store, (model,), model)
    return WebPage(web_page(host, feature, runs, (), feature.first_cursor))


def figure(trace: Trace, step: int = 0) -> "Figure":
    """The distribution at `trace.choices[step]`: the model's, and that after each stage."""
    from plotly.subplots import make_subplots

    choices = _checked(trace).choices
    if not (isinstance(step, int | np.integer) and -len(choices) <= step < len(choices)):
        message = f"step must be a whole number from 0 to {len(choices) - 1}; got {quoted(step)}."
        raise DecodingError(message, "step")
    choice = choices[step]
    table = choice.table
    names = [plain(labels.fitted(trace.pieces[id].label, 20)) for id in table.tokens]
    if choice.token is not None:
        taken = table.tokens.index(choice.token)
        names[taken] = f"<b>▶ {names[taken]}</b>"
    titles = [
        f"<b>{plain(column.label)}</b><br>{'≈' if column.approximate else ''}{column.kept:,} kept"
        f" · {column.entropy:.1f} bits"
        for column in table.columns
    ]
    drawn = make_subplots(cols=len(titles), shared_yaxes=True, subplot_titles=titles)
    for number, column in enumerate(table.columns, 1):
        drawn.add_trace(_bars(column), row=1, col=number)
    width, rows = max(640, 150 + _COLUMN * len(titles)), len(names) + 1
    where = f"Token {step % len(choices) + 1:,} of {len(choices):,}; ▶ is the one in the text."
    caption = [*labels.caption(trace.recipe), where]
    lines = [plain(line) for each in caption for line in textwrap.wrap(each, int(width / 7.5))]
    below = 24 + _LINE * len(lines)
    drawn.update_annotations(font_size=12)
    drawn.add_annotation(
        text="<br>".join(lines),
        align="left",
        showarrow=False,
        font={"size": 12, "color": LIGHT.muted},
        xref="paper",
        x=0,
        xanchor="left",
        xshift=-140,
        yref="paper",
        y=0,
        yanchor="top",
        yshift=-12,
    )
    largest = max(max(column.tail, *column.probs) for column in table.columns)
    drawn.update_xaxes(range=[0, 1.35 * largest], visible=False)
    drawn.update_yaxes(
        tickvals=list(range(rows)),
        ticktext=[*names, "all the rest"],
        tickfont={"family": MONO},
        range=[rows - 0.5, -0.5],
        showgrid=False,
        zeroline=False,
    )
    margin = {"l": 150, "r": 10, "t": 50, "b": below}
    size = {"width": width, "height": 50 + _ROW * rows + below, "margin": margin}
    return drawn.update_layout(template="plotly_white", showlegend=False, **size)


def _bars(column: Column) -> dict[str, Any]:
    """Placed by row number, since two tokens may have the same label."""
    kept = [logit is not None for logit in column.logits]
    said = [
        percent(p) if stays else "✕ removed" for p, stays in zip(column.probs, kept, strict=True)
    ]
    return {
        "type": "bar",
        "name": plain(column.label),
        "orientation": "h",
        "x": [*column.probs, column.tail],
        "y": list(range(len(kept) + 1)),
        "text": [*said, percent(column.tail)],
        "textposition": "outside",
        "textfont": {"color": [*(LIGHT.muted if k else LIGHT.removed for k in kept), LIGHT.muted]},
        "marker": {"color": [*(LIGHT.kept for _ in kept), LIGHT.rest]},
        "hovertemplate": "p = %{x:.4g}",
    }
