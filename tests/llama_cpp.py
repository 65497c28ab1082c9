"""llama.cpp's real programs, with the tiny model. The server listens on loopback only."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
import torch

from engine.bench.llama_cpp import write_gguf
from engine.models import ModelSpec
from tests import tiny
from tests.browser.driver import free_port

EXACT = ["--offline", "-t", "1", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


def tiny_gguf(tiny_model, folder):
    path = folder / "model.gguf"
    write_gguf(ModelSpec.load(tiny_model), tiny.build(), path, torch.float32)
    return path


@contextmanager
def serving(file, *options):
    """The address of a llama-server that holds `file`."""
    port = free_port()
    command = [program("llama-server"), "-m", file, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*command, *EXACT, *options]) as process:
        try:
            for _ in range(600):
                assert process.poll() is None
                with suppress(httpx.ConnectError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
