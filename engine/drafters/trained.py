"""What the drafters share that have been trained for one model: finding and loading weights."""

import threading
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from pydantic import Field

from engine.drafters.base import Drafter, Supplies
from engine.drafters.growth import Advising
from engine.drafters.store import Kind, StoredHeads, train_command
from engine.errors import DecodingError
from engine.limits import Text
from engine.models.card import Card
from engine.models.tree import Model

# One set of each kind for each model in memory; they go when it does.
_LOADED: WeakKeyDictionary[Model, dict[Kind, tuple[object, Any]]] = WeakKeyDictionary()
_LOCK = threading.Lock()


class Trained(Drafter):
    """`heads` names other weights than the model's own.

    A path gets a node only if the product of its probabilities reaches `confidence`.
    """

    kind: ClassVar[Kind]
    heads: Text | None = None
    confidence: float = Field(0.0, ge=0, le=1)

    def load(self, stored: StoredHeads, target: Model) -> Any:
        """The weights, ready to run. It raises `DecodingError` with what is wrong with them."""
        raise NotImplementedError

    def at_work(self, loaded: Any, target: Model) -> Advising:
        raise NotImplementedError

    def stored(self, target: Card, supplies: Supplies) -> StoredHeads:
        if self.heads is not None:
            if supplies.shelf.offered is not None:
                raise DecodingError("Only the operator chooses heads here, with --heads.", "heads")
            return StoredHeads.at(self.heads)
        if found := supplies.heads.find(target.name, self.kind):
            return found
        raise DecodingError(
            f"{target.name} has no {self.title}. Use another drafter, such as lookup, "
            f"or train them: {train_command(target.name, self.kind)}"
        )

    def check(self, target: Card, supplies: Supplies) -> None:
        self.stored(target, supplies)

    def start(self, target: Model, supplies: Supplies) -> Advising:
        stored = self.stored(target.card, supplies)
        files = [stored.path] if stored.path.is_file() else sorted(stored.path.iterdir())
        key = [(file, file.stat().st_mtime_ns) for file in files]
        with _LOCK:
            held = _LOADED.setdefault(target, {})
            if self.kind not in held or held[self.kind][0] != key:
                held[self.kind] = (key, self._checked(stored, target))
            drafting = self.at_work(held[self.kind][1], target)
        drafting.about += f" {stored.origin}"
        trained_on, revision = stored.config.get("base_model_revision"), target.info.revision
        if trained_on and revision and trained_on != revision:
            drafting.notes = (
                "The heads were trained on another revision or model, so they may guess badly.",
            )
        return drafting

    def _checked(self, stored: StoredHeads, target: Model) -> Any:
        try:
            if stored.record and (version := stored.record["version"]) != 1:
                raise DecodingError(f"they have format version {version}; upgrade to open them")
            return self.load(stored, target)
        except DecodingError as error:
            message = f"The heads in {stored.path} cannot draft for {target.card.name}: {error}."
            raise DecodingError(message) from None
