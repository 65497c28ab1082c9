"""Where trained heads are kept, and which ones belong to a model."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from engine.assets import ASSETS
from engine.errors import DecodingError, validated
from engine.models import hub

Kind = Literal["medusa", "eagle"]
WEIGHTS = "medusa_lm_head.safetensors"
FILES: dict[Kind, str] = {"eagle": "model.safetensors", "medusa": WEIGHTS}  # the better one first
_HUB_FILES = ("config.json", "medusa_lm_head.*", "model*.safetensors", "pytorch_model*.bin")


def canonical(model: str) -> str:
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def folder_name(model: str, kind: Kind = "medusa") -> str:
    return re.sub(r"[^\w.]+", "-", canonical(model)).strip("-.")[-120:] + f"-{kind}"


def home() -> Path:
    """Where `train` puts heads, so that the app finds them with no option."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data) / "decoding-playground" / "heads"


@validated
def train_command(model: str, kind: Kind = "medusa") -> str:
    return f"python -m engine train {kind} --model {shlex.quote(model)}"


@dataclass(frozen=True)
class StoredHeads:
    path: Path
    config: dict[str, Any]

    @classmethod
    def at(cls, place: str) -> "StoredHeads":
        """From a file, a folder or a hub name."""
        path = Path(place).expanduser()
        if not path.exists():
            path = hub.fetch(place, _HUB_FILES, "heads")
        record = (path if path.is_dir() else path.parent) / "config.json"
        try:
            config = json.loads(record.read_bytes()) if record.exists() else {}
        except (OSError, ValueError):
            config = None
        if not isinstance(config, dict):
            raise DecodingError(f"{record} is not a JSON object.", "heads")
        return cls(path, config)

    @property
    def kind(self) -> Kind:
        named = str(self.config.get("architectures")).lower()
        return "eagle" if "draft_vocab_size" in self.config or "eagle" in named else "medusa"

    @property
    def record(self) -> dict[str, Any] | None:
        """The config, if `train` wrote it. Published ones have a version too, as text."""
        ours = isinstance(self.config.get("version"), int) and "data" in self.config
        return self.config if ours else None

    @property
    def origin(self) -> str:
        where = (
            "They come with the app"
            if self.path.is_relative_to(ASSETS)
            else "They were added on this machine"
        )
        try:
            return (
                f"{where}; held out, {'head 1' if self.kind == 'medusa' else 'step 1'} is right "
                f"{self.config['held_out_accuracy'][0]['top1']:.0%} of the time."
            )
        except (LookupError, TypeError, ValueError):
            return f"{where}."

    @property
    def model(self) -> str | None:
        name = self.config.get("base_model_name_or_path")
        return name if isinstance(name, str) else None


class HeadStore:
    """The operator's heads come first, then those trained on this machine, then the bundled."""

    def __init__(self, listed: Sequence[str] = ()) -> None:
        self._listed: dict[tuple[str, Kind], StoredHeads] = {}
        for entry in listed:
            model, _, place = ("", "", entry) if Path(entry).exists() else entry.rpartition("=")
            heads = StoredHeads.at(place)
            if not (name := model or heads.model):
                message = f"{place} does not name its model. Give it as MODEL={place}."
                raise DecodingError(message, "heads")
            self._listed[canonical(name), heads.kind] = heads

    def find(self, model: str, kind: Kind = "medusa") -> StoredHeads | None:
        if listed := self._listed.get((canonical(model), kind)):
            return listed
        for root in (home(), ASSETS / "heads"):
            if (root / folder_name(model, kind) / FILES[kind]).exists():
                heads = StoredHeads.at(str(root / folder_name(model, kind)))
                if heads.model == canonical(model):
                    return heads
        return None
