"""Reading a checkpoint of trained heads, and checking its tensors."""

from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from engine.errors import DecodingError


def read(path: Path) -> dict[str, Tensor]:
    """Every tensor of one file, or of a folder's heads."""
    files = [path]
    if path.is_dir():
        patterns = (
            "medusa_lm_head.safetensors",
            "medusa_lm_head.pt",
            "*.safetensors",
            "*.bin",
            "*.pt",
        )
        files = next((found for pattern in patterns if (found := sorted(path.glob(pattern)))), [])
    if not files:
        raise DecodingError("there is no .safetensors, .pt or .bin file")
    tensors: dict[str, Tensor] = {}
    for file in files:
        try:
            if file.suffix == ".safetensors":
                with safe_open(file, "pt") as opened:
                    tensors.update({name: opened.get_tensor(name) for name in opened.keys()})  # noqa: SIM118
            else:
                tensors.update(torch.load(file, "cpu", weights_only=True))
        except Exception as error:  # safetensors, pickle and zipfile share no base class
            raise DecodingError(f"{file.name} is damaged, or holds more than weights") from error
    return tensors


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DecodingError(otherwise)


def are_tokens(ids: Tensor, width: int) -> bool:
    """Whether these are some different ids of a vocabulary of `width`."""
    inside = len(ids) > 0 and int(ids.min()) >= 0 and int(ids.max()) < width
    return inside and len(ids.unique()) == len(ids)
