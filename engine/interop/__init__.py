"""Other engines: reading and writing their settings, and running transformers' processors."""

from engine.interop.engines import ENGINES
from engine.interop.exporting import Exported
from engine.interop.importing import Imported, under

__all__ = ["ENGINES", "Exported", "Imported", "under"]
