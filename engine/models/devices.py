"""Choosing a device and a dtype, and asking how much room is left there."""

import threading
from pathlib import Path

import psutil
import torch

from engine.errors import DecodingError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
CAPTURING = threading.Lock()  # a process may capture one CUDA graph at a time, and empty no cache


def pick_device(name: str | None) -> torch.device:
    """The named device; by default CUDA, then MPS, then the CPU."""
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0
    found = [*(["cuda"] if cuda else []), *(["mps"] if torch.backends.mps.is_available() else [])]
    found += ["cpu", *(f"cuda:{index}" for index in range(cuda))]
    if name in (None, "auto"):
        return torch.device(found[0])
    if name not in found:
        message = (
            f"The device {name!r} is not available here. Choose from: auto, {', '.join(found)}."
        )
        raise DecodingError(message, "device")
    return torch.device(name)


def pick_dtype(name: str | None, device: torch.device) -> torch.dtype:
    """The dtype of the arithmetic; by default float32 on the CPU and half precision on a GPU."""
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


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        with CAPTURING:
            torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    # In a container psutil sees the whole host.
    for limit_file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            limit = int(Path(limit_file).read_text())
        except (OSError, ValueError):
            continue
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free
