"""Other engines: reading and writing their requests, and running transformers' processors."""

from engine.interop.answers import read_answer
from engine.interop.engines import ENGINES
from engine.interop.exporting import Exported
from engine.interop.importing import Imported, under

__all__ = ["ENGINES", "Exported", "Imported", "read_answer", "under"]
