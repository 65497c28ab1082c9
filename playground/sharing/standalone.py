"""One HTML file that steps through a run, with no server and no network.

Every step is drawn beforehand, and the page's own scripts show them (assets/js/offline.js).
"""

import base64
import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from engine import DecodingError, __version__
from engine.assets import ASSETS
from playground.features.base.drawing import Drawing
from playground.features.base.feature import Feature
from playground.features.base.panel import Panel
from playground.features.base.scene import Host, Scene
from playground.runs.run import SavedRun, StoredRun
from playground.ui import labels
from playground.ui.markup import join, tag, to_json
from playground.ui.state import applied
from playground.ui.styles import style_sheet

_SCRIPTS = ASSETS / "js"
_RELATIVE_IMPORT = re.compile(r'(?<=from ")\./(?=[\w/]+\.js")')
_PAGE = Markup(
    '<!doctype html><html lang="en"><head><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<link rel="icon" href="data:,"><title>{title}</title><style>{styles}</style>'
    '<script type="importmap">{imports}</script></head>'
    '<body><div class="playground saved"></div><noscript>{text}</noscript>'
    '<script type="module">import {{ start }} from "playground/{script}"; start("{data}");'
    "</script></body></html>"
)


def web_page(
    host: Host, feature: Feature, runs: Sequence[StoredRun], names: Sequence[str], cursor: int
) -> str:
    """`runs` are in `host`'s store, and `feature` can show them."""
    recipe = runs[0].trace.recipe
    # A saved page has no sampler cards, and a stage that is a Python object could not fill one.
    saved = [SavedRun(id=run.id, recipe=run.trace.recipe.replace(chain=())) for run in runs]
    shown = [*feature.show(saved, names), feature.state.put(cursor=cursor)]
    ui = applied(feature.opening(host), shown)
    scene = feature.scene(host, feature, dict(recipe), ui, offline=True)
    picture = feature.picture(live=False)
    panels = {name: feature.panels[name] for name in re.findall(r'data-panel="(.*?)"', picture)}
    moving = {name: panel for name, panel in panels.items() if panel.when == "step"}
    steps = [
        drawn(replace(scene, ui=ui.model_copy(update={"cursor": at})), moving)
        for at in range(max(1, scene.count))
    ]
    lines = labels.caption_of_lanes([run.trace.recipe for run in runs])
    about = [tag("p", tag("bdi", line)) for line in lines]
    warnings = dict.fromkeys(warning for run in runs for warning in run.trace.warnings)
    made = f"Recorded with Decoding Playground {__version__}."
    layout = join(
        tag("div", about, cls="about"),
        tag("section", picture, cls="tab picture", data_tab=feature.name),
        tag("p", " ".join([*warnings, made]), cls="note"),
    )
    boot = {
        "layout": str(layout),
        "features": {feature.name: feature.state.roles()},
        "work": {
            "tab": feature.name,
            "recipe": {},
            "tabs": {feature.name: ui.model_dump(mode="json")},
        },
    }
    fixed = drawn(scene, {name: panel for name, panel in panels.items() if name not in moving})
    data = {"boot": boot, "panels": fixed["panels"], "steps": steps}
    title = labels.fitted(recipe.question or runs[0].trace.text, 80)
    return packed_page("offline.js", data, title, runs[0].trace.text)


def packed_page(script: str, data: object, title: str, text: str) -> str:
    """A page that hands `data` to `script`. A browser that runs no script shows `text`."""
    return str(
        _PAGE.format(
            title=title,
            styles=Markup(style_sheet()),
            imports=Markup(json.dumps({"imports": _modules()})),
            text=text,
            script=script,
            data=base64.b64encode(gzip.compress(to_json(data).encode(), 6, mtime=0)).decode(),
        )
    )


def drawn(scene: Scene, panels: dict[str, Panel]) -> dict[str, Any]:
    drawing = Drawing(scene)
    drawing.draw(panels, {})
    drawing.add_facts()
    if drawing.problems or drawing.missing:
        reason = drawing.problems[0].message if drawing.problems else "Its run is gone."
        raise DecodingError(f"The page cannot be made. {reason}")
    return {"panels": drawing.panels, "facts": drawing.facts}


def _modules() -> dict[str, str]:
    """Each script as a data address. Those cannot import by a relative path, so they use names."""
    sources = {
        f"playground/{path.relative_to(_SCRIPTS).as_posix()}": path.read_text("utf-8")
        for path in sorted(_SCRIPTS.rglob("*.js"))
    }
    return {
        name: "data:text/javascript;base64,"
        + base64.b64encode(_RELATIVE_IMPORT.sub("playground/", source).encode()).decode()
        for name, source in sources.items()
    }
