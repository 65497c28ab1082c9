"""The page's style sheet: the palettes, the shared sheets, and each feature's own."""

from pathlib import Path

from engine.assets import ASSETS
from playground.ui.palette import DARK, LIGHT


def style_sheet() -> str:
    shared = sorted((ASSETS / "css").glob("*.css"))
    features = sorted(Path(__file__).parents[1].glob("features/*/*.css"))
    sheets = "".join(path.read_text("utf-8") for path in (*shared, *features))
    return f"body{{{LIGHT.css()}}}body.dark{{{DARK.css()}}}{sheets}"
