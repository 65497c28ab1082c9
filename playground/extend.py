"""All that a plug-in needs to bring a panel for its strategy. It does not import Gradio."""

from playground.features.base.details import detail_panel
from playground.ui.cards import bar, note, table, token
from playground.ui.markup import tag

__all__ = ["bar", "detail_panel", "note", "table", "tag", "token"]
