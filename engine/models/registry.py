"""The models in memory: loaded on demand, and unloaded when another needs the room."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from engine.errors import DecodingError, quoted
from engine.limits import LIMITS, MB
from engine.memory import release_memory
from engine.models import hub
from engine.models.backends.server import Server, ServerModel
from engine.models.hub import Progress, out_of_memory, silent
from engine.models.prefix_cache import PrefixCache
from engine.models.spec import ModelSpec
from engine.models.tree import Model
from engine.vocabulary import require_tokenizer

if TYPE_CHECKING:
    from engine.models.in_memory import Original
    from engine.models.loading import Loader

_HEADROOM = 1.2  # for caches, activations and the copies made while loading
_WORTH_RELEASING = 10 * MB  # of weights; releasing memory holds up every thread for a moment


class ModelRegistry:
    """A local model whose files have changed is read again. Runs under way keep the old one."""

    def __init__(
        self,
        device: str | None,
        dtype: str | None,
        fast: bool,
        offered: Sequence[str] | None,
        in_use: Callable[[Model], bool],
        servers: Sequence[Server] = (),
    ) -> None:
        self.servers = {server.label: server for server in servers}
        if len(self.servers) < len(servers):
            raise DecodingError("Two servers have the same name. Give each its own.", "server")
        self.offered = None if offered is None else tuple(dict.fromkeys([*offered, *self.servers]))
        self.prefix_cache = PrefixCache()
        self._settings = (device, dtype, fast)
        self._in_use = in_use
        self._specs: dict[str, ModelSpec] = {}
        self._models: dict[str, tuple[Model, int]] = {}  # with their bytes; least recent first
        self._stamps: dict[str, hub.Stamp] = {}  # of the files, when each spec was read
        self._originals: dict[str, Original] = {}  # of the models that were added from memory
        self._spec_lock = threading.RLock()
        self._load_lock = threading.Lock()  # held for a whole load
        self._lock = threading.Lock()

    @cached_property
    def loader(self) -> "Loader":
        with self._spec_lock:  # transformers' lazy imports do not survive two threads at once
            from engine.models.loading import Loader

        return Loader.on(*self._settings)

    def spec(self, name: str) -> ModelSpec:
        if self.offered is not None and name not in self.offered:
            listed = ", ".join(self.offered)
            raise DecodingError(f"Unknown model {quoted(name)}. Choose from: {listed}.", "model")
        if (spec := self._specs.get(name)) and not self._saved_again(name):
            return spec
        with self._spec_lock:
            if name not in self._specs or self._saved_again(name):
                server, stamp = self.servers.get(name), hub.stamp(name)
                spec = server.spec() if server else ModelSpec.load(name)
                self.unload(name)
                self._specs[name], self._stamps[name] = spec, stamp
            return self._specs[name]

    def _saved_again(self, name: str) -> bool:
        """Files that have only been deleted leave the model as it is."""
        return bool(self._stamps.get(name)) and not hub.stamp(name) <= self._stamps[name]

    def unload(self, name: str) -> None:
        """Forget `name`, so that its next use reads its files."""
        if name in self._originals:
            message = f"{name} has no files to read. Call add_model again for its new weights."
            raise DecodingError(message, "model")
        self._drop(name)

    def _drop(self, name: str) -> None:
        with self._spec_lock, self._lock:
            self._specs.pop(name, None)
            self._stamps.pop(name, None)
            if name in self._models:
                self.prefix_cache.retire(self._models.pop(name)[0])

    def loaded_spec(self, name: str) -> ModelSpec | None:
        return self._specs.get(name)

    def loaded_model(self, name: str) -> Model | None:
        with self._lock:
            return self._models[name][0] if name in self._models else None

    def model(self, name: str, progress: Progress = silent) -> Model:
        saved_again = self._saved_again(name)
        with self._lock:
            if name in self._models and not saved_again:
                self._models[name] = self._models.pop(name)
                return self._models[name][0]
        progress("Reading the tokenizer", None)
        spec = self.spec(name)
        if server := self.servers.get(name):
            progress("Asking the server", None)
            connected = ServerModel(spec, server)
            with self._lock:
                return self._models.setdefault(name, (connected, 0))[0]
        with self._load_lock:
            return self.loaded_model(name) or self._load(spec, progress)

    def add(self, name: str, original: Any, tokenizer: Any) -> Model:
        """Hold a copy of a user's transformers model, in place of any other of that name."""
        _ = self.loader  # it imports transformers, under a lock
        from engine.models.in_memory import Original, require_language_model

        if name in self.servers:
            raise DecodingError(f"{name} is the name of a server. Choose another.", "name")
        require_language_model(original)
        require_tokenizer(tokenizer)
        config, tokenizer = copy.deepcopy((original.config, tokenizer))
        spec = ModelSpec.of(name, config, tokenizer, getattr(original, "generation_config", None))
        with self._load_lock:
            model = self._built(spec, lambda suited: suited.adopt(spec, original))[0]
            self._drop(name)
            self.put(model)
            self._originals[name] = Original(original)
            if self.offered is not None and name not in self.offered:
                self.offered += (name,)
        return model

    def warnings(self, name: str) -> list[str]:
        if name in self._originals and self._originals[name].has_changed:
            return [
                f"The model that was added as {name} has changed since. This run uses the copy "
                "from then; call add_model again to use it as it is now."
            ]
        return []

    def put(self, model: Model) -> None:
        """Hold a model that was built in memory. It is never unloaded."""
        with self._lock:
            self._specs[model.spec.name], self._models[model.spec.name] = model.spec, (model, 0)

    def _load(self, spec: ModelSpec, progress: Progress) -> Model:
        model, size = self._built(spec, lambda suited: suited.load(spec, progress))
        with self._lock:
            if self._specs.get(spec.name) is spec:  # or else it was replaced while it loaded
                self._models[spec.name] = (model, size)
        return model

    def _built(self, spec: ModelSpec, build: Callable[["Loader"], Model]) -> tuple[Model, int]:
        """The model and its size in bytes, once there is room for it."""
        loader = self.loader.for_model(spec)
        size = loader.bytes_needed(spec)
        self._make_room(spec.name, size)
        try:
            return build(loader), size
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            message = f"Memory ran out while loading {spec.name}. Choose a smaller model."
            raise DecodingError(message, "model") from None
        finally:
            if size > _WORTH_RELEASING:
                release_memory()

    def _make_room(self, name: str, size: int) -> None:
        with self._lock:
            room = self.loader.free_bytes() / _HEADROOM
            if LIMITS.model_bytes is not None:
                room = min(
                    room, LIMITS.model_bytes - sum(held for _, held in self._models.values())
                )
            idle = {
                key: held for key, (m, held) in self._models.items() if held and not self._in_use(m)
            }
            if size > room + sum(idle.values()):
                raise DecodingError(
                    f"{name} needs {size / 1e6:,.0f} MB of memory, and there is room for "
                    f"{max(0, room + sum(idle.values())) / 1e6:,.0f} MB. Choose a smaller model.",
                    "model",
                )
            must_unload = size > room
            for key, held in idle.items():
                if size > room:
                    self.prefix_cache.forget(self._models.pop(key)[0])
                    room += held
        if must_unload or size > _WORTH_RELEASING:
            release_memory()
