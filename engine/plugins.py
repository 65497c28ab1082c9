"""Importing a user's own module, whose classes then register themselves."""

import importlib
import importlib.util
import sys
from pathlib import Path

from engine.errors import DecodingError, validated


@validated
def load_plugin(name: str | Path) -> None:
    """Import a `.py` file by its path, or a module by its name."""
    name = str(name)
    try:
        if not name.endswith(".py"):
            importlib.import_module(name)
            return
        spec = importlib.util.spec_from_file_location(f"plugin_{Path(name).stem}", name)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:  # the user's code may raise anything
        raise DecodingError(f"The plugin {name} failed: {type(error).__name__}: {error}") from error
