"""From a spec to a model with weights, on the quickest path that suits it."""

import copy
import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from transformers.utils import logging

from engine.errors import DecodingError
from engine.models import device_lock, devices, gguf_files, hub, in_memory
from engine.models.backends import fast, kernel, linear
from engine.models.backends.cuda import GraphedModel
from engine.models.backends.decoders import DECODERS
from engine.models.backends.native import NativeModel
from engine.models.backends.pathwise import PathwiseModel, PathwiseSeq2Seq
from engine.models.backends.reference import ReferenceModel, WrappedModel, attends_over_trees
from engine.models.backends.seq2seq import Seq2SeqModel
from engine.models.spec import ModelInfo, ModelSpec, auto_class
from engine.models.tree import Model

# transformers patches its own classes while it builds a model. Two engines that did so at once
# could leave a patch in place, and tied weights would be missing from every later model.
_BUILDING = threading.Lock()

# A model is small below this many parameters, which takes in every size of GPT-2.
_SMALL_PARAMETERS = 1_600_000_000
_FLOAT32_SHARE = 1 / 3  # of a GPU's memory, at most, for a small model's weights in float32
# Their activations pass 65,504, the largest float16.
_OVERFLOW_FLOAT16 = ("gemma2", "gemma3_text", "gemma3n_text", "glm4", "t5", "mt5")


@dataclass(frozen=True)
class Loader:
    """It loads on `device` and in `dtype`. `for_model` first suits them to one model."""

    device: torch.device
    dtype: torch.dtype
    fast: bool = True
    chooses_device: bool = False  # whether the user left it open
    chooses_dtype: bool = False

    @classmethod
    def on(cls, device: str | None, dtype: str | None, fast: bool = True) -> "Loader":
        chosen = devices.pick_device(device)
        if chosen.type == "cuda":
            # cuDNN's attention plans anew for each number of keys, and every pass brings a new one.
            torch.backends.cuda.enable_cudnn_sdp(False)
        left_open = (name in (None, "auto") for name in (device, dtype))
        return cls(chosen, devices.pick_dtype(dtype, chosen), fast, *left_open)

    def for_model(self, spec: ModelSpec) -> "Loader":
        """The loader with the device and the dtype that suit `spec`, where they were left open.

        Half precision visibly changes some models' distributions, and saves little time on a small
        model. So a small one runs in float32. On a Mac our kernel does that on the CPU, from half
        as many bytes and in one call, where MPS would be sent hundreds of small operations.
        """
        if self.device.type == "cpu":
            return self
        parameters = sum(weight.numel() for weight in _skeleton(spec).parameters())
        is_small = parameters < _SMALL_PARAMETERS
        on_cpu = replace(self, device=torch.device("cpu"), dtype=torch.float32)
        may_move = self.chooses_device and (self.chooses_dtype or self.dtype == torch.float32)
        if self.device.type == "mps" and may_move and is_small and on_cpu._has_kernel_for(spec):
            return on_cpu
        if not self.chooses_dtype:
            return self
        if is_small and 4 * parameters <= _FLOAT32_SHARE * devices.total_bytes(self.device):
            return replace(self, dtype=torch.float32)
        if spec.config.get_text_config(decoder=True).model_type in _OVERFLOW_FLOAT16:
            return replace(self, dtype=torch.bfloat16)  # an older card emulates it
        return self

    def _has_kernel_for(self, spec: ModelSpec) -> bool:
        is_bfloat16 = devices.dtype_name(spec.config.dtype) == "bfloat16"
        return is_bfloat16 and not self._why_not_fast(spec) and kernel.library() is not None

    @property
    def wants_packing(self) -> bool:
        return self.device.type == "cpu" and self.dtype == torch.float32

    def free_bytes(self) -> int:
        return devices.free_bytes(self.device)

    def bytes_needed(self, spec: ModelSpec) -> int:
        """The size of the weights once loaded, from the config alone."""
        # The fast path holds the output matrix apart from an embedding that is tied to it.
        weights = _skeleton(spec).named_parameters(remove_duplicate=False)
        count = sum(weight.numel() for _, weight in weights)
        half = spec.config.dtype in (torch.float16, torch.bfloat16)
        may_pack = half and self.wants_packing and not self._why_not_fast(spec)
        packs = may_pack and (linear.can_pack() or self._has_kernel_for(spec))
        return int(count * (2 if packs else self.dtype.itemsize))

    def _why_not_fast(self, spec: ModelSpec) -> str | None:
        return fast.unsuited(spec.config) if self.fast else "it is switched off"

    def load(self, spec: ModelSpec, progress: hub.Progress = hub.silent) -> Model:
        progress("Reading the weights", None)
        # The fast path converts matrix by matrix, so it reads the checkpoint as it is stored.
        source = self._read(spec, progress, self.dtype if self._why_not_fast(spec) else "auto")
        notes = gguf_files.complete(source, file) if (file := hub.gguf_file(spec.name)) else ()
        with device_lock.using(self.device.type):
            model = self.convert(spec, source, hub.revision(spec.name), progress)
        return self._noting(model, *notes)

    def _noting(self, model: Model, *notes: str) -> Model:
        if self.chooses_device and self.device.type == "cpu" and (why := devices.why_not_cuda()):
            notes = (f"The model runs on the CPU. {why}", *notes)
        model.info = model.info.model_copy(update={"notes": (*notes, *model.info.notes)})
        return model

    def adopt(self, spec: ModelSpec, original: Any) -> Model:
        """Our model, from a copy of a user's transformers model, which is left as it is."""
        with _BUILDING:
            change = in_memory.modification(original)
        with device_lock.using(self.device.type, original.device.type):
            return self._noting(self._copy(spec, original, change))

    def _copy(self, spec: ModelSpec, original: Any, change: str | None) -> Model:
        # The fast path copies each matrix as it converts it.
        dtype = self.dtype if change or self._why_not_fast(spec) else None
        with hub.explaining(spec.name):
            source = in_memory.frozen_copy(original, dtype)
        if change is None:
            return self.convert(spec, source)
        note = f"The model's own forward pass scores each path alone, because {change}."
        return _pathwise(spec, self._info(spec, "path by path", note), source.to(self.device))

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
        if spec.is_encoder_decoder:
            if self.fast and spec.config.model_type in DECODERS:
                return self._seq2seq(spec, info, source)
            if self.fast:
                reason = f"of encoder-decoder models it covers only {', '.join(DECODERS)}"
        notes = (f"The fast path is not used: {reason}.",)
        if attends_over_trees(spec.config):
            info = info.model_copy(update={"path": "reference", "notes": notes})
            return ReferenceModel(spec, info, source)
        slow = "This architecture is not known to attend over a tree, so each path is scored alone."
        info = info.model_copy(update={"path": "path by path", "notes": (*notes, slow)})
        return _pathwise(spec, info, source)

    def _seq2seq(self, spec: ModelSpec, info: ModelInfo, source: Any) -> Model:
        """The decoder's products run in our kernel, where that rounds no weight."""
        modules = (*source.get_decoder().modules(), source.lm_head)
        matrices = (each.weight for each in modules if isinstance(each, torch.nn.Linear))
        if self.wants_packing and all(map(kernel.fits_bfloat16, matrices)) and kernel.library():
            packed = info.model_copy(update={"weights": "packed bfloat16"})
            return Seq2SeqModel(spec, packed, source, kernel.Packed)
        plain = partial(linear.plain, dtype=self.dtype, device=self.device)
        return Seq2SeqModel(spec, info, source, plain)

    def _read(self, spec: ModelSpec, progress: hub.Progress, dtype: torch.dtype | str) -> Any:
        logging.disable_progress_bar()
        with _BUILDING:
            source, report = hub.pretrained(
                auto_class(spec.config),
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
            slower = (
                "The native kernel could not be built. It needs a C compiler, on Linux or macOS; "
                "if there is one, its message is in the terminal."
            )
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


def mtp_layers(model: Model) -> Any:
    """transformers' multi-token prediction layers, from the checkpoint of `model`."""
    from transformers.modeling_layers import MtpModel

    name, config = model.spec.name, model.spec.config.get_text_config()
    if not (isinstance(model, WrappedModel) and model.source.config.name_or_path):
        message = f"The MTP layers of {name} are only in its checkpoint. Give that as the model."
        raise DecodingError(message, "strategy.drafter")
    # They are stored as the layers after the last. transformers finds them by a pattern that is
    # written for one model's depth.
    source, depth = copy.copy(model.source), config.num_hidden_layers
    stored = [rf"model\.layers\.{depth + k}\." for k in range(config.num_mtp_layers)]
    source._keys_to_ignore_on_load_unexpected = {
        *stored,
        *(source._keys_to_ignore_on_load_unexpected or ()),
    }
    try:
        with _BUILDING:
            layers = MtpModel.from_pretrained(source, device_map={"": source.device})
    except (OSError, RuntimeError, ValueError) as error:
        if hub.out_of_memory(error):
            raise
        message = f"The config of {name} names MTP layers, but its checkpoint does not hold them."
        raise DecodingError(message, "strategy.drafter") from None
    return layers.to(source.dtype).eval().requires_grad_(False)


def _pathwise(spec: ModelSpec, info: ModelInfo, source: Any) -> Model:
    return (PathwiseSeq2Seq if spec.is_encoder_decoder else PathwiseModel)(spec, info, source)


def _skeleton(spec: ModelSpec) -> Any:
    """The model with weights that have shapes and take no memory."""
    with _BUILDING, hub.explaining(spec.name), torch.device("meta"):
        config = type(spec.config).from_dict(spec.config.to_dict())
        return auto_class(config).from_config(config)
