"""From a card to a model with weights, on the quickest path that suits it."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from engine.errors import DecodingError
from engine.models import devices, fast, hub, kernel, linear
from engine.models.card import Card, ModelInfo
from engine.models.graphs import GraphedModel
from engine.models.native import NativeModel
from engine.models.pathwise import PathwiseModel
from engine.models.reference import ReferenceModel, attends_over_trees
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

    def bytes_needed(self, card: Card) -> int:
        """The size of the weights once loaded, from the config alone."""
        with _BUILDING, hub.explaining(card.name), torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(
                type(card.config).from_dict(card.config.to_dict())
            )
        count = sum(
            weight.numel() for _, weight in skeleton.named_parameters(remove_duplicate=False)
        )
        half = card.config.dtype in (torch.float16, torch.bfloat16)
        packs = (
            self.fast
            and not fast.unsuited(card.config)
            and self.wants_packing
            and linear.can_pack()
        )
        return int(count * (2 if half and packs else self.dtype.itemsize))

    def _why_not_fast(self, card: Card) -> str | None:
        return fast.unsuited(card.config) if self.fast else "it is switched off"

    def load(self, card: Card, progress: hub.Progress = hub.silent) -> Model:
        progress("Reading the weights", None)
        # The fast path converts matrix by matrix, so it reads the checkpoint as it is stored.
        source = self._read(card, progress, self.dtype if self._why_not_fast(card) else "auto")
        return self.convert(card, source, hub.revision(card.name), progress)

    def convert(
        self,
        card: Card,
        source: Any,
        revision: str | None = None,
        progress: hub.Progress = hub.silent,
    ) -> Model:
        """Our model, from transformers'."""
        reason = self._why_not_fast(card)
        info = ModelInfo(
            name=card.name,
            revision=revision,
            device=str(self.device),
            dtype=devices.dtype_name(self.dtype),
            path="fast",
            weights=devices.dtype_name(self.dtype),
        )
        if reason is None:
            return self._fast(card, info, source, progress)
        source.to(self.device)
        notes = (f"The fast path is not used: {reason}.",)
        if attends_over_trees(card.config):
            info = info.model_copy(update={"path": "reference", "notes": notes})
            return ReferenceModel(card, info, source)
        slow = "This architecture is not known to attend over a tree, so each path is scored alone."
        info = info.model_copy(update={"path": "path by path", "notes": (*notes, slow)})
        return PathwiseModel(card, info, source)

    def _read(self, card: Card, progress: hub.Progress, dtype: torch.dtype | str) -> Any:
        logging.disable_progress_bar()
        with _BUILDING:
            source, report = hub.pretrained(
                AutoModelForCausalLM,
                card.name,
                hub.WEIGHT_FILES,
                progress,
                dtype=dtype,
                weights_only=True,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            # transformers would fill them with random numbers.
            message = f"{card.name} lacks {len(missing)} of its weights, such as {missing[0]}."
            raise DecodingError(message, "model")
        return source.eval().requires_grad_(False)

    def _fast(self, card: Card, info: ModelInfo, source: Any, progress: hub.Progress) -> Model:
        """On the CPU: our kernel, else FBGEMM's, else plain float32. No weight is rounded."""
        plain = partial(linear.plain, dtype=self.dtype, device=self.device)
        if self.device.type == "cuda":
            kernel.library()  # for the samplers, which on a GPU are much of a step
            return GraphedModel(card, info, source, plain, progress)
        if not self.wants_packing:
            return fast.FastModel(card, info, source, plain, progress)

        def described(weights: str, *notes: str) -> ModelInfo:
            return info.model_copy(update={"weights": weights, "notes": notes})

        matrices = [weight for weight in source.parameters() if weight.dim() == 2]
        if not all(map(kernel.fits_bfloat16, matrices)):
            slower = "The native kernel is not used: these weights are not bfloat16."
        elif kernel.library() is None:
            slower = "The native kernel is not used: it needs Linux and a C compiler with OpenMP."
        else:
            return NativeModel(card, described("packed bfloat16"), source, progress)
        if not linear.can_pack():
            why = "This processor has no packed half-precision kernel, so weights stay float32."
        elif not all(map(linear.fits_half, matrices)):
            why = "Half precision would round these weights, so they stay float32."
        else:
            packed = described("packed float16", slower)
            return fast.FastModel(card, packed, source, linear.packed, progress)
        return fast.FastModel(card, described("float32", why), source, plain, progress)
