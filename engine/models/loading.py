"""From a spec to a model with weights, on the quickest path that suits it."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from engine.errors import DecodingError
from engine.models import devices, gguf_files, hub, in_memory
from engine.models.backends import fast, kernel, linear
from engine.models.backends.cuda import GraphedModel
from engine.models.backends.native import NativeModel
from engine.models.backends.pathwise import PathwiseModel
from engine.models.backends.reference import ReferenceModel, attends_over_trees
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Model

# transformers patches its own classes while it builds a model. Two engines that did so at once
# could leave a patch in place, and tied weights would be missing from every later model.
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Loader:
    device: torch.device
    dtype: torch.dtype
    fast: bool = True

    @classmethod
    def on(cls, device: str | None, dtype: str | None, fast: bool = True) -> "Loader":
        chosen = devices.pick_device(device)
        return cls(chosen, devices.pick_dtype(dtype, chosen), fast)

    @property
    def wants_packing(self) -> bool:
        return self.device.type == "cpu" and self.dtype == torch.float32

    def free_bytes(self) -> int:
        return devices.free_bytes(self.device)

    def bytes_needed(self, spec: ModelSpec) -> int:
        """The size of the weights once loaded, from the config alone."""
        with _BUILDING, hub.explaining(spec.name), torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(
                type(spec.config).from_dict(spec.config.to_dict())
            )
        count = sum(
            weight.numel() for _, weight in skeleton.named_parameters(remove_duplicate=False)
        )
        half = spec.config.dtype in (torch.float16, torch.bfloat16)
        packs = (
            self.fast
            and not fast.unsuited(spec.config)
            and self.wants_packing
            and linear.can_pack()
        )
        return int(count * (2 if half and packs else self.dtype.itemsize))

    def _why_not_fast(self, spec: ModelSpec) -> str | None:
        return fast.unsuited(spec.config) if self.fast else "it is switched off"

    def load(self, spec: ModelSpec, progress: hub.Progress = hub.silent) -> Model:
        progress("Reading the weights", None)
        # The fast path converts matrix by matrix, so it reads the checkpoint as it is stored.
        source = self._read(spec, progress, self.dtype if self._why_not_fast(spec) else "auto")
        notes = gguf_files.complete(source, file) if (file := hub.gguf_file(spec.name)) else ()
        model = self.convert(spec, source, hub.revision(spec.name), progress)
        model.info = model.info.model_copy(update={"notes": (*notes, *model.info.notes)})
        return model

    def adopt(self, spec: ModelSpec, original: Any) -> Model:
        """Our model, from a copy of a user's transformers model, which is left as it is."""
        with _BUILDING:
            change = in_memory.modification(original)
        # The fast path copies each matrix as it converts it.
        dtype = self.dtype if change or self._why_not_fast(spec) else None
        with hub.explaining(spec.name):
            source = in_memory.frozen_copy(original, dtype)
        if change is None:
            return self.convert(spec, source)
        note = f"The model's own forward pass scores each path alone, because {change}."
        return PathwiseModel(spec, self._info(spec, "path by path", note), source.to(self.device))

    def _info(self, spec: ModelSpec, path: str, *notes: str) -> ModelInfo:
        dtype = devices.dtype_name(self.dtype)
        fields = {"device": str(self.device), "dtype": dtype, "weights": dtype, "revision": None}
        return ModelInfo.model_validate({"name": spec.name, "path": path, "notes": notes, **fields})

    def convert(
        self,
        spec: ModelSpec,
        source: Any,
        revision: str | None = None,
        progress: hub.Progress = hub.silent,
    ) -> Model:
        """Our model, from transformers'."""
        reason = self._why_not_fast(spec)
        info = self._info(spec, "fast").model_copy(update={"revision": revision})
        if reason is None:
            return self._fast(spec, info, source, progress)
        source.to(self.device)
        notes = (f"The fast path is not used: {reason}.",)
        if attends_over_trees(spec.config):
            info = info.model_copy(update={"path": "reference", "notes": notes})
            return ReferenceModel(spec, info, source)
        slow = "This architecture is not known to attend over a tree, so each path is scored alone."
        info = info.model_copy(update={"path": "path by path", "notes": (*notes, slow)})
        return PathwiseModel(spec, info, source)

    def _read(self, spec: ModelSpec, progress: hub.Progress, dtype: torch.dtype | str) -> Any:
        logging.disable_progress_bar()
        with _BUILDING:
            source, report = hub.pretrained(
                AutoModelForCausalLM,
                spec.name,
                hub.WEIGHT_FILES,
                progress,
                dtype=dtype,
                weights_only=True,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            # transformers would fill them with random numbers.
            message = f"{spec.name} lacks {len(missing)} of its weights, such as {missing[0]}."
            raise DecodingError(message, "model")
        return source.eval().requires_grad_(False)

    def _fast(self, spec: ModelSpec, info: ModelInfo, source: Any, progress: hub.Progress) -> Model:
        """On the CPU: our kernel, else FBGEMM's, else plain float32. No weight is rounded."""
        plain = partial(linear.plain, dtype=self.dtype, device=self.device)
        if self.device.type == "cuda":
            kernel.library()  # for its exponential: on a GPU the samplers are much of a step
            return GraphedModel(spec, info, source, plain, progress)
        if not self.wants_packing:
            return fast.FastModel(spec, info, source, plain, progress)

        def described(weights: str, *notes: str) -> ModelInfo:
            return info.model_copy(update={"weights": weights, "notes": notes})

        matrices = [weight for weight in source.parameters() if weight.dim() == 2]
        if not all(map(kernel.fits_bfloat16, matrices)):
            slower = "The native kernel is not used: these weights are not bfloat16."
        elif kernel.library() is None:
            slower = "The native kernel is not used: it needs Linux and a C compiler with OpenMP."
        else:
            return NativeModel(spec, described("packed bfloat16"), source, progress)
        if not linear.can_pack():
            why = "This processor has no packed half-precision kernel, so weights stay float32."
        elif not all(map(linear.fits_half, matrices)):
            why = "Half precision would round these weights, so they stay float32."
        else:
            packed = described("packed float16", slower)
            return fast.FastModel(spec, packed, source, linear.packed, progress)
        return fast.FastModel(spec, described("float32", why), source, plain, progress)
