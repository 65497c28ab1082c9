"""Building the kernel: its cache, and each compiler and processor."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from engine.models.backends import compiler
from engine.models.backends.fast import in_pairs
from tests import tiny
from tests.engine.models import oracle

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def test_where_there_is_a_compiler_there_is_a_kernel():
    """The kernel's other tests skip without one, which would hide a fault in its source."""
    assert compiler.library() is not None


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and a compiler that copies the kernel and lists its builds."""
    log, script = tmp_path / "builds", tmp_path / "cc"
    log.touch()
    script.write_text(
        f"""#!/bin/sh
while [ $# -gt 1 ]; do
  if [ "$1" = -o ]; then cp '{compiler.library()._name}' "$2"; echo built >> '{log}'; fi
  shift
done"""
    )
    script.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "decoding-playground", [str(script)], lambda: len(log.read_text().split())


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_truncated_kernel_is_built_again(cache, kept, pytestconfig):
    folder, command, builds = cache
    script = f"from engine.models.backends import compiler; assert compiler.load({command})"

    def load():  # in a process of its own, which a truncated library would kill
        subprocess.run([sys.executable, "-c", script], check=True, cwd=pytestconfig.rootpath)

    load()
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:kept])
    load()
    assert (builds(), file.read_bytes()) == (2, whole)
    assert compiler.load(command) is not None
    assert builds() == 2


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EROFS])
def test_a_cache_that_takes_no_file_is_done_without(cache, monkeypatch, fault):
    folder, command, _ = cache

    def copy(source, target):
        Path(target, Path(source).name).write_bytes(b"half")
        raise OSError(fault, os.strerror(fault))

    monkeypatch.setattr(shutil, "copy", copy)
    assert compiler.load(command).packed_bytes(32, 32) == 2 * 32 * 32
    assert not [*folder.iterdir()]


def test_no_compiler_means_no_kernel():
    assert compiler.load(["no-such-compiler"]) is None


def test_a_compiler_that_fails_is_quoted(caplog):
    assert compiler.load(["cc", "--no-such-option"]) is None
    assert "no-such-option" in caplog.text.partition("could not be built")[2]


def as_input(model, tokens):
    """What run_kernel.c reads."""
    config, body = model.config, model.model
    sizes = (config.num_hidden_layers, config.hidden_size, config.intermediate_size)
    heads = (config.num_attention_heads, config.num_key_value_heads, config.head_dim)

    def matrix(*parts):
        return torch.cat(parts).bfloat16().view(torch.int16)

    tensors = [torch.tensor([*sizes, *heads, config.vocab_size, len(tokens)])]
    tensors += [body.rotary_emb.inv_freq, body.norm.weight]
    for layer in body.layers:
        attention, mlp = layer.self_attn, layer.mlp
        rotated = (in_pairs(m.weight, heads[2]) for m in (attention.q_proj, attention.k_proj))
        tensors += [layer.input_layernorm.weight, layer.post_attention_layernorm.weight]
        tensors += [matrix(*rotated, attention.v_proj.weight), matrix(attention.o_proj.weight)]
        tensors += [matrix(mlp.gate_proj.weight, mlp.up_proj.weight), matrix(mlp.down_proj.weight)]
    tensors += [matrix(model.lm_head.weight), body.embed_tokens.weight[tokens]]
    return b"".join(tensor.detach().numpy().tobytes() for tensor in tensors)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "emulator"),
    [
        ("gcc -march=native -fsanitize=address", ""),
        ("clang -march=native", ""),
        ("aarch64-linux-gnu-gcc -static", "qemu-aarch64"),
        ("clang --target=aarch64-linux-gnu -static", "qemu-aarch64"),
    ],
)
def test_each_compiler_and_processor_gives_transformers_logits(tmp_path, build, emulator):
    for needed in [build.split()[0], *emulator.split()]:
        if not shutil.which(needed):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{needed} is not on PATH")
    program, source = tmp_path / "run_kernel", Path(__file__).with_name("run_kernel.c")
    files = [f"-I{compiler.SOURCES}", source, compiler.SOURCES / "exponential.c"]
    subprocess.run([*build.split(), *compiler.FLAGS, *files, "-o", program, "-lm"], check=True)
    tokens = np.random.default_rng(0).integers(3, 300, 150).tolist()
    for heads, size in [(6, 64), (5, 22)]:
        shape = {"num_attention_heads": heads, "num_key_value_heads": 1, "head_dim": size}
        model = tiny.build(hidden_size=90, intermediate_size=37, rms_norm_eps=1e-6, **shape)
        written = subprocess.check_output(
            [*emulator.split(), program],
            input=as_input(model, tokens),
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},
        )
        together, alone = np.frombuffer(written, np.float32).reshape(2, len(tokens), -1).copy()
        np.testing.assert_array_equal(together, alone)
        oracle.assert_close(together, model(torch.tensor([tokens])).logits[0].detach(), 1e-4)
