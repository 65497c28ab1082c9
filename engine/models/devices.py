"""Choosing a device and a dtype, and asking how much room is left there."""

import re
import threading
from pathlib import Path

import psutil
import torch

from engine.errors import DecodingError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
CAPTURING = threading.Lock()  # a process may capture one CUDA graph at a time, and empty no cache


def pick_device(name: str | None) -> torch.device:
    """The named device; by default CUDA where torch can run on the card, then MPS, then the CPU."""
    cards = _cards()
    others = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name is None or name == "auto":
        usable = next((card for card in cards if not _unsupported(card)), others[0])
        return torch.device(usable)
    if name not in (found := [*cards[:1], *others, *cards[1:]]):
        message = (
            f"The device {name!r} is not available here. Choose from: auto, {', '.join(found)}."
        )
        raise DecodingError(message, "device")
    if name in cards and (reason := _unsupported(name)):
        raise DecodingError(reason, "device")
    return torch.device(name)


def why_not_cuda() -> str | None:
    """Why torch cannot run on the first card, if there is one and it cannot."""
    return _unsupported("cuda") if _cards() else None


def _cards() -> list[str]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return ["cuda", *(f"cuda:{index}" for index in range(count))] if count else []


def _unsupported(card: str) -> str | None:
    """torch calls CUDA available even where it was built with no kernels for the card."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # ROCm names its architectures in another way
        return None
    ours = torch.cuda.get_device_capability(card)
    for kind, major, minor in built:
        # A binary serves its own generation. PTX is compiled for any later one.
        if (int(major), int(minor)) <= ours and (kind == "compute" or int(major) == ours[0]):
            return None
    return (
        f"This build of torch has no kernels for the {torch.cuda.get_device_name(card)}, of "
        f"compute capability {ours[0]}.{ours[1]}. To use that card, install a build that has them; "
        "for Maxwell, Pascal and Volta it is the one for CUDA 12.6."
    )


def pick_dtype(name: str | None, device: torch.device) -> torch.dtype:
    """The named dtype; by default the device's quickest, which on a GPU is half precision."""
    if name is None or name == "auto":
        if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float32 if device.type == "cpu" else torch.float16
    if name not in DTYPES:
        message = f"Unknown dtype {name!r}. Choose from: auto, {', '.join(DTYPES)}."
        raise DecodingError(message, "dtype")
    return DTYPES[name]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def total_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total  # MPS shares it with the CPU


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        with CAPTURING:
            torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    # In a container psutil sees the whole host.
    for limit_file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            limit = int(Path(limit_file).read_bytes())
        except (OSError, ValueError):
            continue
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free
