"""OpenVINO GenAI at this engine's precision, to measure against. It needs openvino-genai.

That precision is 16-bit weights, with float32 arithmetic and a float32 KV cache. Left alone,
OpenVINO would compute in bfloat16 where the processor can, and would keep a smaller KV cache.
"""

import importlib.util
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from engine.bench.speed import Method, Output
from engine.errors import DecodingError
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine

MODEL_FILE = "openvino_model.xml"
PRECISION = {
    "INFERENCE_PRECISION_HINT": "f32",
    "KV_CACHE_PRECISION": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
}
_16_BIT = {"f16": torch.float16, "bf16": torch.bfloat16}
_EXPORT = (
    "Make the folder with `optimum-cli export openvino --model MODEL "
    "--task text-generation-with-past --weight-format fp16 FOLDER`."
)


def require_usable(engine: Engine, folder: Path) -> None:
    """The checks that need no weights."""
    loader = engine.registry.loader
    if not (folder / MODEL_FILE).is_file():
        raise DecodingError(f"There is no {MODEL_FILE} in {folder}. {_EXPORT}")
    if loader.device.type != "cpu" or loader.dtype != torch.float32:
        raise DecodingError("--openvino goes only with --device cpu and --dtype float32.")
    if not importlib.util.find_spec("openvino_genai"):
        raise DecodingError("--openvino needs a package: pip install openvino-genai")


def require_same_weights(exported: Any, source: Any, folder: Path) -> None:
    """Refuse an OpenVINO model that lacks a matrix of transformers' model, in 16 bits.

    A fine-tuned model has its base's config, so the numbers are compared. A matrix is known by its
    diagonal, since the exporter may rename or transpose it.
    """
    sizes, diagonals = Counter[str](), []
    for node in exported.get_ops():
        if node.get_type_name() == "Constant":
            kind = node.get_element_type().get_type_name()
            sizes[kind] += math.prod(node.shape)
            if kind in _16_BIT and len(node.shape) == 2:
                diagonal = torch.from_numpy(node.data.diagonal().copy())
                diagonals.append(diagonal.view(_16_BIT[kind]).float())
    if (kind := max(sizes, key=sizes.__getitem__)) not in _16_BIT:
        raise DecodingError(f"The weights in {folder} are {kind}, not 16-bit floats. {_EXPORT}")
    for name, weight in source.named_parameters():
        if weight.dim() == 2 and not any(_rounds_to(weight.diagonal(), d) for d in diagonals):
            raise DecodingError(f"{folder} holds another model: its {name} differs. {_EXPORT}")


def _rounds_to(exact: torch.Tensor, rounded: torch.Tensor) -> bool:
    return exact.shape == rounded.shape and torch.allclose(rounded, exact, rtol=2**-8, atol=1e-7)


def require_equal_precision(compiled: Any) -> None:
    """The properties are only hints, so read what the compiled model does."""
    products = [
        [port.get_element_type().get_type_name() for port in node.inputs()]
        for node in compiled.get_runtime_model().get_ops()
        if node.get_rt_info()["layerType"].astype(str) == "FullyConnected"
    ]
    caches = [compiled.get_property(f"{part}_CACHE_PRECISION") for part in ("KEY", "VALUE")]
    for what, found, allowed in (
        ("arithmetic", {inputs[0] for inputs in products}, {"f32"}),
        ("weights", {inputs[1] for inputs in products}, set(_16_BIT)),
        ("KV cache", {cache.get_type_name() for cache in caches}, {"f32"}),
    ):
        if other := found - allowed:
            raise DecodingError(
                f"OpenVINO would use {' and '.join(sorted(other))} for the {what} on this "
                "processor, so it cannot be measured at equal precision."
            )


def load(folder: Path, source: Any) -> Any:
    """A pipeline with torch's number of threads, if `folder` is an export of `source`."""
    import openvino
    import openvino_genai

    properties = {**PRECISION, "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    try:
        core = openvino.Core()
        exported = core.read_model(folder / MODEL_FILE)
        require_same_weights(exported, source, folder)
        # A pipeline does not show its compiled model, so the same one is compiled here first.
        require_equal_precision(core.compile_model(exported, "CPU", properties))
        # For one stream the stateful pipeline beats the paged one, and it caches no prefixes.
        return openvino_genai.LLMPipeline(folder, "CPU", ATTENTION_BACKEND="SDPA", **properties)
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1]
        raise DecodingError(f"OpenVINO cannot load {folder}: {reason} {_EXPORT}") from error


def method(engine: Engine, pipeline: Any, temperature: float, top_p: float) -> Method:
    from openvino import Tensor
    from openvino_genai import GenerationConfig

    sampling = {"do_sample": True, "temperature": temperature, "top_p": top_p}

    def run(recipe: Recipe) -> Output:
        start = engine.plan(recipe).start
        # A new config, so that no sampler of the model's generation_config.json is added.
        config = GenerationConfig(
            max_new_tokens=start.room,
            stop_token_ids=set(start.rules.end_tokens),
            rng_seed=recipe.seed or 0,
            **(sampling if temperature else {}),
        )
        prompt = Tensor(np.array([start.chain.context.prompt], np.int64))
        (tokens,) = pipeline.generate(prompt, config).tokens
        return Output(tokens, len(tokens))

    return run
