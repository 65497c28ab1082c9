"""A transformers model that a user holds in memory: copying it, and noticing how it was changed."""

import copy
import weakref
from typing import Any

import torch
from torch import nn

from engine.errors import DecodingError

_BOOKKEEPING = ("training", "gradient_checkpointing")
_SAMPLED = 16  # values of each weight, to notice a change that torch does not count


def require_language_model(model: Any) -> None:
    head = getattr(model, "get_output_embeddings", None)
    if not (isinstance(model, nn.Module) and hasattr(model, "config") and head and head()):
        raise DecodingError(
            f"Expected a model such as AutoModelForCausalLM loads; got {type(model).__name__}.",
            "model",
        )
    if any(weight.is_meta for weight in model.parameters()):
        raise DecodingError("Some of the model's weights are not in memory.", "model")


def modification(model: Any) -> str | None:
    """How `model` differs from what its config describes. Only its own forward pass knows that."""
    if model.config._attn_implementation not in (None, "eager", "sdpa"):
        return f"it uses {model.config._attn_implementation}"
    if not type(model).__module__.startswith("transformers.models."):
        return f"{type(model).__name__} is not one of transformers' classes"
    for name, module in model.named_modules():
        if "forward" in vars(module) or _hooks(module):
            return f"{name or 'the model'} has a hook"
    with torch.device("meta"):
        described = _structure(type(model)(copy.deepcopy(model.config)))
    found = _structure(model)
    changed = (name for name in {**found, **described} if found.get(name) != described.get(name))
    name = next(changed, None)
    return None if name is None else f"{name or 'the model'} is not as its config describes it"


def _hooks(module: nn.Module) -> list[int]:
    """The ids of the user's. transformers leaves some of its own, which only collect states."""
    hooks = {**module._forward_hooks, **module._forward_pre_hooks}
    homes = {id: str(getattr(hook, "__module__", "")) for id, hook in hooks.items()}
    return [id for id, home in homes.items() if not home.startswith("transformers.")]


def _structure(model: nn.Module) -> dict[str, Any]:
    """For each module: its class, the shapes of its weights and its numeric settings."""
    return {
        name: (
            type(module),
            {key: weight.shape for key, weight in module.named_parameters(recurse=False)},
            {
                key: value
                for key, value in vars(module).items()
                if name
                and isinstance(value, int | float)
                and key[0] != "_"
                and key not in _BOOKKEEPING
            },
        )
        for name, module in model.named_modules()
    }


def frozen_copy(model: Any, dtype: torch.dtype | None) -> Any:
    """A copy for inference, in `dtype`. With None it shares the weights, to be converted."""
    ready = {
        id(weight): nn.Parameter(weight.detach().to(dtype or weight.dtype, copy=bool(dtype)), False)
        for weight in model.parameters()
        if type(weight) is nn.Parameter and weight.is_floating_point()
    }
    return copy.deepcopy(model, dict[int, Any](ready)).eval()


class Original:
    """Remembers a user's model as it was when it was copied, without keeping it alive."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._fingerprint = weakref.ref(model), _fingerprint(model)

    @property
    def has_changed(self) -> bool:
        model = self._model()
        return model is not None and _fingerprint(model) != self._fingerprint


def _fingerprint(model: nn.Module) -> list[Any]:
    """torch counts the changes made in place, except those made through `.data`."""
    found: list[Any] = []
    for weight in (*model.parameters(), *model.buffers()):
        flat = weight.detach().reshape(-1)
        sample = flat[:: max(1, len(flat) // _SAMPLED) | 1].float().nan_to_num()
        found += [
            0 if weight.is_inference() else weight._version,
            None if flat.is_meta else sample.tolist(),
        ]
    patches = [(_hooks(module), "forward" in vars(module)) for module in model.modules()]
    return [found, patches, _structure(model)]
